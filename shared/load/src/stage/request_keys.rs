//! Stages the keys that a fetch requested, so that the commit can find those whose response had no records.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use snowchute_convert::ConversionSummary;
use snowchute_core::hash_parts;
use snowchute_core::manifest::Manifest;
use snowchute_model::{Column, Format, Input, Options, ReadOptions, TransformOptions, column_names};

use crate::write_mode::SCOPE_COLUMN;

/// Returns a one-row input for each distinct value of `key` among the manifest's responses.
///
/// The result is empty unless `key` has columns, and the requests provide all of them.
pub(super) fn build_key_inputs(key: &[String], manifest: &Manifest, source_name: &str) -> Vec<Input> {
    if key.is_empty() {
        return Vec::new();
    }
    let keys = manifest.responses.iter().map(|response| {
        let find_capture =
            |column: &String| response.captures.iter().find(|(name, _)| column_names::normalize_name(name) == *column);
        key.iter().map(|column| find_capture(column).cloned()).collect::<Option<Vec<_>>>()
    });
    let build_input = |captures: Vec<(String, String)>| {
        let scope = hash_parts(&captures.iter().map(|(_, value)| value.as_str()).collect::<Vec<_>>());
        // The prefix stops a hash that has only digits from being inferred as a number.
        let record = format!("{{\"{SCOPE_COLUMN}\":\"k{scope}\"}}").into_bytes();
        Input { name: source_name.to_owned(), source: source_name.into(), captures, blob: Arc::new(record) }
    };
    keys.collect::<Option<BTreeSet<_>>>().into_iter().flatten().map(build_input).collect()
}

/// Returns options under which the `key` columns have the same types as in `summary`, or else as in the table.
///
/// A value that does not fit its type is rejected, since no row can have that key.
pub(super) fn build_key_options(key: &[String], options: &Options, summary: &ConversionSummary) -> Options {
    let mut missing: HashSet<&String> = key.iter().collect();
    let columns = summary.columns.iter().map(|staged| &staged.column).chain(&options.table);
    let key_columns = columns.filter(|column| column.column_type.is_some() && missing.remove(&column.name));
    let table = key_columns.map(|column| Column { inferred: false, not_null: false, ..column.clone() }).collect();
    let mut declared = options.declared.clone();
    declared.retain(|column| key.contains(&column.name));
    Options {
        read: ReadOptions { format: Some(Format::Jsonl), ..ReadOptions::default() },
        declared,
        select: Vec::new(),
        transforms: TransformOptions::default(),
        table,
        max_rejected: u64::MAX,
        children: Vec::new(),
        ..options.clone()
    }
}
