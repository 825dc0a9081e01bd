//! Generates random files and computes the table that they must produce. The model shares no code with the loader.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::file::{File, Loss, Row};
use crate::observed_model::{Order, Retention, Rules};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PipelineVariant {
    Append,
    AppendWithHooks,
    AppendCorrections,
    ReplaceTable,
    ReplaceByKey,
    ReplaceByKeyInOrder,
    ReplaceBySource,
    Merge,
    MergeInOrder,
    MultipartAppend,
    MultipartReplace,
    MultipartMerge,
    MarkedReplace,
    Snowpipe,
    AutoIngest,
    /// A pipeline that has deletes or history.
    Observed(Rules),
}

use PipelineVariant::*;

impl PipelineVariant {
    const WITHOUT_OBSERVATIONS: [Self; 13] = [
        Append,
        AppendWithHooks,
        AppendCorrections,
        ReplaceTable,
        ReplaceByKey,
        ReplaceByKeyInOrder,
        ReplaceBySource,
        Merge,
        MergeInOrder,
        MultipartAppend,
        MultipartReplace,
        MultipartMerge,
        MarkedReplace,
    ];

    /// Lists the variants that load by transaction. The two kinds alternate, so that a short run has both.
    pub fn list_by_transaction() -> Vec<Self> {
        let mut variants = Vec::from(Self::WITHOUT_OBSERVATIONS);
        for index in 0..12 {
            let retention = [Retention::History, Retention::DeletedRows, Retention::LiveRows][index % 3];
            let order = [Order::Date, Order::SourceTime][index / 2 % 2];
            variants.insert(2 * index + 1, Observed(Rules { retention, order, is_snapshot: index % 2 == 1 }));
        }
        variants
    }

    pub fn get_rules(self) -> Option<Rules> {
        if let Observed(rules) = self { Some(rules) } else { None }
    }

    fn build_config_text(self) -> String {
        let text = match self {
            Observed(rules) => return rules.build_config_text(),
            Append => "",
            AppendWithHooks => "after_sql = 'INSERT INTO AUDIT (name) VALUES ({source})'",
            AppendCorrections => "on_overwrite = 'replace'",
            ReplaceTable => "mode = 'replace'\nallow_empty = true",
            ReplaceByKey => "mode = 'replace'\nkey = ['k']",
            ReplaceByKeyInOrder => "mode = 'replace'\nkey = ['k']\norder_by = 'version'",
            ReplaceBySource => "mode = 'replace'\nkey = ['_source']\nallow_empty = true",
            Merge => "mode = 'merge'\nkey = ['k']",
            MergeInOrder => "mode = 'merge'\nkey = ['k']\norder_by = 'version'",
            MultipartAppend => "multipart = true",
            MultipartReplace => "multipart = true\nmode = 'replace'\nkey = ['day']",
            MultipartMerge => "multipart = true\nmode = 'merge'\nkey = ['k']\norder_by = 'id'",
            MarkedReplace => "completion_marker = '_SUCCESS'\nmode = 'replace'\nkey = ['day']",
            Snowpipe => "delivery = 'snowpipe'",
            AutoIngest => "delivery = 'snowpipe'\nauto_ingest = true",
        };
        text.to_owned()
    }

    pub fn uses_snowpipe(self) -> bool {
        matches!(self, Snowpipe | AutoIngest)
    }

    fn is_multipart(self) -> bool {
        matches!(self, MultipartAppend | MultipartReplace | MultipartMerge | MarkedReplace)
    }

    pub fn is_append(self) -> bool {
        matches!(self, Append | AppendWithHooks | AppendCorrections | MultipartAppend) || self.uses_snowpipe()
    }

    fn accepts_empty_file(self) -> bool {
        match self {
            Observed(rules) => !rules.has_date_in_name(),
            _ => matches!(self, ReplaceTable | ReplaceBySource | Append | Merge),
        }
    }

    /// Returns whether the last version of a name determines the result, even if earlier versions were never loaded.
    fn accepts_overwrite(self) -> bool {
        matches!(self, AppendCorrections | ReplaceTable | ReplaceBySource | MultipartReplace | MarkedReplace)
    }
}

pub struct Scenario {
    pub seed: u64,
    pub variant: PipelineVariant,
    /// The files, in the order in which they are written.
    pub writes: Vec<File>,
}

impl Scenario {
    pub fn new(seed: u64, variant: PipelineVariant) -> Self {
        let (mut random, mut writes, mut next_id) = (Rng::with_seed(seed), Vec::<File>::new(), 0);
        for file_index in 0..random.usize(3..8) {
            let may_be_empty = file_index > 0 && variant.accepts_empty_file();
            let (scale, has_detail) = ([0, 0, 3, 12][random.usize(..4)], random.u8(..3) == 0);
            let rows = (0..random.usize(usize::from(!may_be_empty)..5)).map(|_| {
                next_id += 1;
                let fraction =
                    if scale == 0 || variant.uses_snowpipe() { String::new() } else { format!(".{:0>scale$}", 7) };
                Row {
                    id: next_id,
                    key: Some(random.u8(..4)).filter(|_| random.u8(..8) > 0),
                    version: random.u8(..3),
                    amount: format!("{}{fraction}", random.u16(..)),
                    detail: has_detail.then(|| format!(r#"{{"n":[{next_id}]}}"#)),
                    change: None,
                    has_items: has_child_table(seed, variant),
                }
            });
            let mut rows: Vec<Row> = rows.collect();
            if let Observed(rules) = variant {
                rows.iter_mut().for_each(|row| rules.assign_change(&mut random, row));
            }
            let has_invalid_row = !rows.is_empty() && random.u8(..4) == 0;
            let prefix = match variant {
                Observed(rules) if rules.has_date_in_name() => format!("2024-01-0{}_", random.u8(1..7)),
                _ if variant.is_multipart() => format!("day{}/", random.u8(..2)),
                _ => String::new(),
            };
            let mut file = File::new(format!("{prefix}{file_index}.jsonl"), random.i64(0..6), rows, has_invalid_row);
            if file_index > 0 && random.u8(..3) == 0 {
                file = build_overwrite(&mut random, variant, &writes, file);
            }
            writes.push(file);
        }
        if variant == MarkedReplace {
            add_markers(&mut random, &mut writes);
        }
        if random.bool() {
            let index = random.usize(..writes.len());
            writes[index].loss = choose_loss(&mut random, variant, &writes[..=index]);
        }
        Self { seed, variant, writes }
    }

    /// Returns a scenario of two files, the second of which widens one column and adds another.
    pub fn with_schema_change() -> Self {
        let build_file = |id: u32, amount: &str, detail: Option<&str>| {
            let row = Row {
                id,
                key: Some(1),
                version: 0,
                amount: amount.to_owned(),
                detail: detail.map(str::to_owned),
                change: None,
                has_items: false,
            };
            File::new(format!("{id}.jsonl"), id.into(), vec![row], id == 2)
        };
        Self { seed: 0, variant: Append, writes: vec![build_file(1, "5", None), build_file(2, "0.001", Some("[1]"))] }
    }

    pub fn has_child_table(&self) -> bool {
        has_child_table(self.seed, self.variant)
    }

    pub fn build_pipeline_config(&self, table: &str) -> String {
        let mut options = self.variant.build_config_text().replace("AUDIT", &format!("{table}_audit"));
        if self.has_child_table() {
            options += &format!("\nchild_tables.{table}_items = 'items'");
        }
        let files = match self.variant {
            Observed(rules) if rules.has_date_in_name() => "{at}_*.jsonl",
            variant if variant.is_multipart() => "{day}/*.jsonl",
            _ => "*.jsonl",
        };
        format!("[pipelines.p]\nfiles = '{files}'\ntable = '{table}'\nmax_rejected = 99\n{options}\n")
    }

    /// Lists the versions that are not repeated uploads, which change nothing.
    pub fn list_distinct_versions(&self) -> Vec<&File> {
        let mut contents = BTreeMap::new();
        let is_distinct =
            |file: &&File| contents.insert(file.name.clone(), file.to_json_lines()) != Some(file.to_json_lines());
        self.writes.iter().filter(is_distinct).collect()
    }

    /// Returns the last content of each name, as first written.
    pub fn list_final_files(&self) -> Vec<&File> {
        let files: BTreeMap<_, _> = self.list_distinct_versions().into_iter().map(|file| (&file.name, file)).collect();
        files.into_values().collect()
    }

    /// Returns a file that is written once, to be unloaded and reloaded at the end.
    pub fn choose_unloaded_file(&self) -> Option<&File> {
        let is_written_once = |file: &&File| self.writes.iter().filter(|other| other.name == file.name).count() == 1;
        Rng::with_seed(self.seed).choice(Vec::from_iter(self.writes.iter().filter(is_written_once)))
    }

    /// Returns the rows that the table must contain at the end, ordered by id.
    pub fn compute_expected_rows(&self) -> Vec<&Row> {
        let files = self.list_final_files();
        let iter_rows = || files.iter().flat_map(|&file| file.rows.iter().map(move |row| (file, row)));
        let get_order = |row: &Row| match self.variant {
            ReplaceByKeyInOrder | MergeInOrder => u32::from(row.version),
            MultipartMerge => row.id,
            _ => 0,
        };
        let get_rank = |(file, row): (&File, &Row)| (get_order(row), file.time, file.name.clone(), row.id);
        let find_latest_row = |row: &Row| {
            iter_rows()
                .filter(|(_, candidate)| candidate.key == row.key)
                .max_by_key(|&candidate| get_rank(candidate))
                .unwrap()
        };
        let is_retained = |&(file, row): &(&File, &Row)| match self.variant {
            ReplaceTable => files.iter().all(|other| (other.time, &other.name) <= (file.time, &file.name)),
            ReplaceByKey | ReplaceByKeyInOrder => find_latest_row(row).0.name == file.name,
            // A row with no key is invalid.
            Merge | MergeInOrder | MultipartMerge => row.key.is_some() && find_latest_row(row).1.id == row.id,
            _ => true,
        };
        let mut rows: Vec<&Row> = iter_rows().filter(is_retained).map(|(_, row)| row).collect();
        rows.sort_by_key(|row| row.id);
        rows
    }
}

/// The number of variants is odd, so each has a child table in every second of its schedules.
fn has_child_table(seed: u64, variant: PipelineVariant) -> bool {
    seed % 2 == 1 && !variant.uses_snowpipe()
}

/// Returns a new version of an earlier file: with the content of `file`, or with a content that its name has had.
fn build_overwrite(random: &mut Rng, variant: PipelineVariant, writes: &[File], file: File) -> File {
    let target_file = &writes[random.usize(..writes.len())];
    let iter_versions = || writes.iter().filter(|version| version.name == target_file.name);
    let previous = iter_versions().next_back().unwrap();
    // The new version may have the same time, because some buckets record only whole seconds.
    let time = previous.time + [0, 1, 7][random.usize(..3)];
    // Every version remains a source of such a table, so each must be loaded before it is overwritten.
    let is_observed = variant.get_rules().is_some();
    let content = match (variant.accepts_overwrite() || is_observed, random.u8(..3)) {
        (true, 0) => target_file.clone(),
        (true, _) => file,
        (false, _) => previous.clone(),
    };
    let is_repeat = iter_versions().any(|version| version.to_json_lines() == content.to_json_lines());
    let has_time_rank = !variant.is_append() && !variant.is_multipart();
    File {
        name: target_file.name.clone(),
        time,
        waits_for_sweep: is_observed || (is_repeat && has_time_rank),
        ..content
    }
}

/// Inserts a completion marker after some of the parts, and always after the last part of each directory.
fn add_markers(random: &mut Rng, writes: &mut Vec<File>) {
    let parts = std::mem::take(writes);
    for (index, part) in parts.iter().enumerate() {
        writes.push(part.clone());
        let is_sibling = |other: &&File| other.get_source_name() == part.get_source_name();
        if random.u8(..3) == 0 || !parts[index + 1..].iter().any(|other| is_sibling(&other)) {
            let time = writes.iter().filter(is_sibling).map(|file| file.time).max().unwrap();
            writes.push(File::new(format!("{}_SUCCESS", part.get_source_name()), time, Vec::new(), false));
        }
    }
}

/// Chooses a loss from which `reconcile` can recover after `writes`.
fn choose_loss(random: &mut Rng, variant: PipelineVariant, writes: &[File]) -> Option<Loss> {
    // Without a ledger or receipts, a hook's execution, a repeated upload and an empty table cannot be recognised.
    let names: BTreeSet<&String> = writes.iter().map(|file| &file.name).collect();
    let has_rows = match variant {
        Observed(_) => writes.iter().flat_map(|file| &file.rows).any(|row| row.key.is_some()),
        _ => !Scenario { seed: 0, variant, writes: writes.to_vec() }.compute_expected_rows().is_empty(),
    };
    let is_recognisable = names.len() == writes.len() && variant != AppendWithHooks && has_rows;
    let loss = [Loss::Ledger, Loss::WorkBucket, Loss::LedgerAndWorkBucket][random.usize(..3)];
    let loses_all_records = loss == Loss::LedgerAndWorkBucket || (variant.uses_snowpipe() && loss == Loss::WorkBucket);
    (is_recognisable || !loses_all_records).then_some(loss)
}
