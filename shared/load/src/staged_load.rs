//! The result of converting one source.

use snowchute_config::Pipeline;
use snowchute_convert::ConversionSummary;
use snowchute_core::receipts::Receipt;
use snowchute_model::{Column, column_names};
use snowchute_warehouse::StagedFile;

use crate::decision::Candidate;
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::operation::LoadOperation;

/// The Parquet files that fill one table.
#[derive(Clone, Default)]
pub struct StagedRelation {
    pub files: Vec<StagedFile>,
    pub row_count: u64,
}

impl StagedRelation {
    pub fn append_relation(&mut self, other: Self) {
        self.files.extend(other.files);
        self.row_count += other.row_count;
    }

    pub fn list_file_keys(&self) -> Vec<String> {
        self.files.iter().map(|file| file.key.clone()).collect()
    }
}

/// A source that has been converted to Parquet and is not yet delivered.
pub struct StagedLoad {
    /// The entry to record if all its valid rows are loaded.
    pub entry: LedgerEntry,
    pub summary: ConversionSummary,
    /// The table's columns at the time of the conversion.
    pub base_columns: Vec<Column>,
    /// The same for each of the pipeline's child tables.
    pub child_base_columns: Vec<Vec<Column>>,
    pub captures: Vec<(String, String)>,
    /// The captures of `files` as they appear in the path, with Hive escapes not decoded.
    pub raw_captures: Vec<(String, String)>,
    pub rows: StagedRelation,
    /// The rows of each of the pipeline's child tables.
    pub child_rows: Vec<StagedRelation>,
    pub rejects: StagedRelation,
    /// The `replace` keys that a fetch requested.
    pub request_keys: StagedRelation,
    /// See [`Candidate::truncated_hash`].
    pub truncated_hash: Option<String>,
}

impl StagedLoad {
    /// Lists the work bucket keys of the files of all its relations.
    pub fn list_file_keys(&self) -> Vec<String> {
        self.iter_relations().flat_map(StagedRelation::list_file_keys).collect()
    }

    pub(crate) fn iter_relations(&self) -> impl Iterator<Item = &StagedRelation> {
        [&self.rows, &self.rejects, &self.request_keys].into_iter().chain(&self.child_rows)
    }

    pub(crate) fn as_candidate<'a>(
        &'a self,
        pipeline: &'a Pipeline,
        operation: LoadOperation,
        ledger_entries: &'a [LedgerEntry],
    ) -> Candidate<'a> {
        let candidate = Candidate::new(&self.entry, pipeline, operation, ledger_entries);
        Candidate { truncated_hash: self.truncated_hash.as_deref(), ..candidate }
    }

    /// Returns the value that every row has in the column `name`, if the path determines it. An empty string is null.
    pub(crate) fn find_path_value(&self, name: &str) -> Option<&str> {
        let captured = self.captures.iter().find(|(capture, _)| column_names::normalize_name(capture) == name);
        let source_name = (name == column_names::SOURCE).then_some(self.entry.source_name.as_str());
        captured.map(|(_, value)| value.as_str()).or(source_name)
    }

    /// Builds the receipt of this load, which has just been recorded as `recorded`.
    pub(crate) fn build_receipt(&self, recorded: &LedgerEntry, drift: &[String]) -> Receipt {
        let notes = match recorded.kind {
            LedgerEntryKind::Duplicate if !recorded.part_hashes.is_empty() => {
                vec!["all its files were loaded before".to_owned()]
            }
            LedgerEntryKind::Duplicate => vec!["the same content was loaded under this name before".to_owned()],
            LedgerEntryKind::Replaced => vec!["a newer version of this name was loaded before".to_owned()],
            _ => self.summary.notes.iter().map(|note| note.message.clone()).collect(),
        };
        let staged_bytes = self.iter_relations().flat_map(|relation| &relation.files).map(|file| file.size).sum();
        Receipt { notes, drift: drift.to_vec(), staged_bytes, ..recorded.to_receipt() }
    }
}
