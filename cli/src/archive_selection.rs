//! Selects the extracted archives that `unload` and `reload` operate on.

use std::collections::BTreeMap;
use std::sync::Arc;

use snowchute_config::Pipeline;
use snowchute_core::receipts::ReceiptState;
use snowchute_core::{Deadline, Project, Result, sweep};
use snowchute_extract::Extractor;
use snowchute_load::{LedgerEntry, LoadSelector};

use crate::command_status::CommandStatus;
use crate::console::format_count;
use crate::progress::{Operation, ProgressReporter};

pub struct ArchiveSelection {
    project: Arc<Project>,
    extractor: Extractor,
    /// The selected keys of each pipeline, each with whether an argument named it explicitly.
    selected_keys: BTreeMap<String, BTreeMap<String, bool>>,
}

impl ArchiveSelection {
    pub fn new(project: &Arc<Project>) -> Result<Self> {
        Ok(Self {
            project: project.clone(),
            extractor: Extractor::new(project.clone())?,
            selected_keys: BTreeMap::new(),
        })
    }

    /// Adds the archives of `pipeline` that `selector` matches, or that `loads` came from, and returns their number.
    pub async fn add_archives(
        &mut self,
        pipeline: &Pipeline,
        selector: &LoadSelector,
        loads: &[LedgerEntry],
        is_explicit: bool,
    ) -> Result<usize> {
        let (landing, is_match) = (self.project.get_source_bucket(pipeline), selector.build_matcher());
        let mut keys = Vec::new();
        if !matches!(selector, LoadSelector::Load(_)) {
            let objects = sweep::list_sources(landing, pipeline).await?.into_iter().map(|object| object.key);
            keys.extend(
                objects.filter(|key| is_match(&LedgerEntry { source_name: key.clone(), ..LedgerEntry::default() })),
            );
        }
        for load in loads.iter().filter(|load| pipeline.matches_key(&load.source_name)) {
            // The extracted members belong to the current version, unless the archive has been deleted.
            if landing
                .head_object(&load.source_name)
                .await?
                .is_none_or(|current| current.version_hash == load.version_hash)
            {
                keys.push(load.source_name.clone());
            }
        }
        if let LoadSelector::Path(path) = selector
            && pipeline.matches_key(path)
            && !self.extractor.list_members(pipeline, path).await?.is_empty()
        {
            keys.push(path.clone());
        }
        for key in &keys {
            *self.selected_keys.entry(pipeline.name.clone()).or_default().entry(key.clone()).or_default() |=
                is_explicit;
        }
        Ok(keys.len())
    }

    pub async fn unload_archives(&self, dry_run: bool) -> Result<()> {
        for (name, keys) in &self.selected_keys {
            let pipeline = self.project.config.get_pipeline(name)?;
            for key in keys.keys() {
                let members = format_count(self.extractor.list_members(pipeline, key).await?.len() as u64, "member");
                if !dry_run {
                    self.extractor.unload_archive(pipeline, key).await?;
                }
                let verb = if dry_run { "would remove" } else { "removed" };
                print_line!("{verb} {members} of {key} from {}", pipeline.format_extract_location());
            }
        }
        Ok(())
    }

    pub async fn reload_archives(&self, dry_run: bool) -> Result<CommandStatus> {
        let mut status = CommandStatus::Success;
        for (name, keys) in &self.selected_keys {
            let pipeline = self.project.config.get_pipeline(name)?;
            let destination = pipeline.format_extract_location();
            if dry_run {
                keys.keys().for_each(|key| print_line!("would extract {key} to {destination}"));
                continue;
            }
            let mut reporter = ProgressReporter::new(Operation::Extract(&destination), Some(keys.len()));
            for (key, &is_explicit) in keys {
                // A tombstone is removed only if its archive was named explicitly.
                self.extractor
                    .remove_receipts(pipeline, key, |state| is_explicit || *state != ReceiptState::Unloaded)
                    .await?;
                reporter.report_outcome(key, &self.extractor.extract_object(pipeline, key, &Deadline::default()).await);
            }
            status = status.combine_status(reporter.print_summary(name));
        }
        Ok(status)
    }
}
