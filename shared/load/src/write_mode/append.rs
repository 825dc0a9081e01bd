//! `append`: inserts every row of a source once. `on_overwrite` decides on new content under a loaded name.

use snowchute_config::OnOverwrite;
use snowchute_core::directory::get_directory_name;
use snowchute_warehouse::Statement;

use super::refetch_filter::RefetchFilter;
use super::strategy::{StagedBatch, WritePlan, WriteStrategy};
use crate::decision::{Candidate, DecisionRules, EarlierLoad, LoadDecision, Overlap, PartSet};
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::operation::LoadOperation;

pub(super) struct Append {
    pub on_overwrite: OnOverwrite,
}

impl Append {
    fn decide_new_version(&self, candidate: &Candidate) -> LoadDecision {
        let LedgerEntry { source_name, content_hash, .. } = candidate.entry;
        if candidate.has_copy_of_kind(LedgerEntryKind::Loaded) {
            return candidate.skip_load(LedgerEntryKind::Duplicate);
        }
        let is_newer = |version: &&LedgerEntry| {
            !matches!(version.kind, LedgerEntryKind::Unloaded | LedgerEntryKind::Lost)
                && candidate.is_older_than(version)
        };
        match find_loaded_directory(candidate) {
            Some(parts) if parts.has_part(source_name, content_hash) => candidate.skip_load(LedgerEntryKind::Duplicate),
            Some(_) => refuse_former_part(candidate),
            None if self.on_overwrite == OnOverwrite::Replace && candidate.versions.iter().any(is_newer) => {
                candidate.skip_load(LedgerEntryKind::Replaced)
            }
            None => self.decide_other_content(candidate),
        }
    }

    fn decide_reload(&self, candidate: &Candidate) -> LoadDecision {
        match find_loaded_directory(candidate) {
            Some(_) => refuse_former_part(candidate),
            None => self.decide_other_content(candidate).with_replaced_loads(candidate.list_loaded_copies()),
        }
    }

    fn decide_other_content(&self, candidate: &Candidate) -> LoadDecision {
        match self.on_overwrite {
            OnOverwrite::Append => LoadDecision::APPLY,
            OnOverwrite::Replace | OnOverwrite::Refuse => {
                self.decide_overwrite(candidate, candidate.list_other_content())
            }
        }
    }
}

impl DecisionRules for Append {
    fn supersedes_rows(&self) -> bool {
        false
    }

    fn get_scope_key(&self) -> Option<&[String]> {
        None
    }

    fn find_refusal_reason(&self, _: &LedgerEntry) -> Option<String> {
        None
    }

    fn decide_file(&self, candidate: &Candidate) -> LoadDecision {
        match candidate.operation {
            LoadOperation::Load => self.decide_new_version(candidate),
            LoadOperation::Reload | LoadOperation::Correct => self.decide_reload(candidate),
        }
    }

    fn classify_earlier_load(&self, _: &Candidate, earlier_load: EarlierLoad) -> Overlap {
        match (self.on_overwrite, earlier_load) {
            (OnOverwrite::Append, EarlierLoad::Directory { is_disjoint: true } | EarlierLoad::RewrittenPart) => {
                Overlap::Additive
            }
            _ => Overlap::Conflicting,
        }
    }

    fn decide_overwrite(&self, candidate: &Candidate, other_versions: Vec<&LedgerEntry>) -> LoadDecision {
        let Some(previous) = other_versions.last() else { return LoadDecision::APPLY };
        match self.on_overwrite {
            OnOverwrite::Replace => candidate.replace_versions(other_versions, false),
            OnOverwrite::Refuse => LoadDecision::Refuse(format!(
                "a version with different content (last modified {}) is already loaded under this name. Set \
                 `on_overwrite = \"replace\"` to replace its rows, or `on_overwrite = \"append\"` to keep both \
                 versions",
                previous.source_time.format("%F %T UTC")
            )),
            // With this option, only the versions of a directory can conflict.
            OnOverwrite::Append => LoadDecision::Refuse(
                "some loaded files of this directory were rewritten or deleted and others were not, so appending it \
                 would duplicate the rows of the unchanged files. Set `on_overwrite = \"replace\"` to replace its \
                 earlier version"
                    .to_owned(),
            ),
        }
    }
}

impl WriteStrategy for Append {
    fn plan_writes(&self, batch: &StagedBatch) -> WritePlan {
        let mut plan = RefetchFilter::new(batch).map(|filter| filter.plan_writes()).unwrap_or_default();
        if batch.pipeline.deduplicate {
            let (table, columns) = (batch.table.ledger.name.clone(), vec!["content_hash".into()]);
            plan.preparation.push(Statement::CreateIndex { table, columns });
        }
        plan
    }
}

/// Returns the parts of a directory's load that included the candidate's file, and whose rows are in the table.
fn find_loaded_directory<'a>(candidate: &Candidate<'a>) -> Option<PartSet<'a>> {
    let loads = candidate.ledger_entries.iter().filter(|entry| entry.has_rows());
    let mut part_sets = loads.map(|entry| PartSet::from_serialized(&entry.part_hashes));
    part_sets.find(|parts| parts.has_name(&candidate.entry.source_name))
}

fn refuse_former_part(candidate: &Candidate) -> LoadDecision {
    LoadDecision::Refuse(format!(
        "this file was loaded as a part of {}; set `multipart = true`, or `snowchute unload` that load",
        get_directory_name(&candidate.entry.source_name)
    ))
}
