//! The ledger's columns, and the conversion between an entry and a row.
//!
//! A value that cannot be decoded is an error, because entries determine which sources load.

use std::str::FromStr;

use snowchute_model::ColumnType;
use snowchute_warehouse::{Datum, Dialect, Literal, ResultPage};

use super::entry::{LedgerEntry, LedgerEntryKind};
use crate::schema::TIMESTAMP_TYPE;

/// The version of the ledger's columns and of the JSON in its lock row.
pub const LEDGER_FORMAT_VERSION: u64 = 2;

/// The columns of format version 1. Only the lock row uses the last four.
pub(super) const VERSION_1_COLUMNS: [(&str, ColumnType); 19] = [
    ("kind", ColumnType::TEXT),
    ("load_id", ColumnType::TEXT),
    ("source_id", ColumnType::TEXT),
    ("source_name", ColumnType::TEXT),
    ("source_version", ColumnType::TEXT),
    ("source_stamp", ColumnType::TEXT),
    ("content_hash", ColumnType::TEXT),
    ("replace_scope", ColumnType::TEXT),
    ("source_time", TIMESTAMP_TYPE),
    ("rows_read", ColumnType::Integer),
    ("rows_loaded", ColumnType::Integer),
    ("rows_rejected", ColumnType::Integer),
    ("rows_superseded", ColumnType::Integer),
    ("commit_number", ColumnType::Integer),
    ("committed_at", TIMESTAMP_TYPE),
    ("format_version", ColumnType::Integer),
    ("schema_epoch", ColumnType::Integer),
    ("schema_json", ColumnType::TEXT),
    ("migration_json", ColumnType::TEXT),
];

/// The columns that format version 2 adds. They are null in the entries of version 1.
pub(super) const VERSION_2_COLUMNS: [(&str, ColumnType); 5] = [
    ("rows_skipped", ColumnType::Integer),
    ("rows_displaced", ColumnType::Integer),
    ("source_size", ColumnType::Integer),
    ("part_hashes", ColumnType::TEXT),
    ("table_was_empty", ColumnType::Integer),
];

/// Returns the name and value of each column that `entry` determines. The transaction determines the others.
pub(super) fn encode_entry(entry: &LedgerEntry, dialect: &dyn Dialect) -> [(&'static str, Literal); 17] {
    [
        ("kind", dialect.quote_literal(entry.kind.as_str())),
        ("load_id", dialect.quote_literal(&entry.load_id)),
        ("source_id", dialect.quote_literal(&entry.source_id)),
        ("source_name", dialect.quote_literal(&entry.source_name)),
        ("source_version", dialect.quote_literal(&entry.source_version)),
        ("source_stamp", dialect.quote_literal(&entry.version_hash)),
        ("content_hash", dialect.quote_literal(&entry.content_hash)),
        ("replace_scope", dialect.quote_literal(&entry.replace_scope)),
        ("source_time", dialect.format_timestamp_literal(entry.source_time)),
        ("rows_read", entry.rows_read.into()),
        ("rows_loaded", entry.rows_loaded.into()),
        ("rows_rejected", entry.rows_rejected.into()),
        ("rows_superseded", entry.rows_superseded.into()),
        ("rows_skipped", entry.rows_skipped.into()),
        ("rows_displaced", entry.rows_displaced.into()),
        ("source_size", entry.source_size.into()),
        ("part_hashes", dialect.quote_literal(&entry.part_hashes)),
    ]
}

/// Decodes the rows of `pages`, in either format version. The error names the first invalid value and its column.
pub fn decode_entries(pages: &[ResultPage]) -> Result<Vec<LedgerEntry>, String> {
    let rows =
        pages.iter().flat_map(|page| page.rows.iter().map(|values| LedgerRow { columns: &page.columns, values }));
    rows.map(|row| row.decode_entry()).collect()
}

struct LedgerRow<'a> {
    columns: &'a [String],
    values: &'a [Datum],
}

impl LedgerRow<'_> {
    fn decode_entry(&self) -> Result<LedgerEntry, String> {
        let kind: String = self.parse_required("kind")?;
        Ok(LedgerEntry {
            kind: LedgerEntryKind::ALL
                .into_iter()
                .find(|candidate| candidate.as_str() == kind)
                .ok_or_else(|| format!("`kind` has the unknown value `{kind}`"))?,
            load_id: self.parse_required("load_id")?,
            source_id: self.parse_required("source_id")?,
            source_name: self.parse_required("source_name")?,
            source_version: self.parse_required("source_version")?,
            version_hash: self.parse_required("source_stamp")?,
            content_hash: self.parse_required("content_hash")?,
            replace_scope: self.parse_required("replace_scope")?,
            source_time: self.parse_required("source_time")?,
            rows_read: self.parse_required("rows_read")?,
            rows_loaded: self.parse_required("rows_loaded")?,
            rows_rejected: self.parse_required("rows_rejected")?,
            rows_superseded: self.parse_required("rows_superseded")?,
            rows_skipped: self.parse_optional("rows_skipped")?.unwrap_or(0),
            rows_displaced: self.parse_optional("rows_displaced")?,
            source_size: self.parse_optional("source_size")?,
            part_hashes: self.parse_optional("part_hashes")?.unwrap_or_default(),
            table_was_empty: match self.parse_optional::<u64>("table_was_empty")? {
                None | Some(0) => false,
                Some(1) => true,
                Some(other) => return Err(format!("`table_was_empty` has the invalid value `{other}`")),
            },
            commit_number: self.parse_required("commit_number")?,
            committed_at: self.parse_required("committed_at")?,
        })
    }

    /// Returns `None` if `column` is null or absent, as a column of version 2 is in an entry of version 1.
    fn parse_optional<T: FromStr>(&self, column: &str) -> Result<Option<T>, String> {
        let index = self.columns.iter().position(|name| name.eq_ignore_ascii_case(column));
        let text = index.map(|index| &self.values[index]).filter(|value| **value != Datum::Null).map(Datum::as_str);
        text.map(|text| text.parse().map_err(|_| format!("`{column}` has the invalid value `{text}`"))).transpose()
    }

    fn parse_required<T: FromStr>(&self, column: &str) -> Result<T, String> {
        self.parse_optional(column)?.ok_or_else(|| format!("`{column}` is null"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decodes an entry of format version 1 in which `column` is set to `value`.
    fn decode_with_value(column: &str, value: Datum) -> Result<Vec<LedgerEntry>, String> {
        let build_cell = |(name, column_type): (&str, ColumnType)| {
            let text = match column_type {
                _ if name == "kind" => "loaded",
                TIMESTAMP_TYPE => "2024-03-21T06:00:00+00:00",
                _ => "1",
            };
            (name.to_uppercase(), Datum::Text(text.to_owned()))
        };
        let other_cells = VERSION_1_COLUMNS.into_iter().filter(|(name, _)| *name != column).map(build_cell);
        let (columns, row) = other_cells.chain([(column.to_uppercase(), value)]).unzip();
        decode_entries(&[ResultPage { columns, rows: vec![row] }])
    }

    #[test]
    fn decodes_entry_of_version_1() {
        let entry = decode_with_value("rows_loaded", Datum::Number("7".to_owned())).unwrap().remove(0);
        assert_eq!((entry.rows_loaded, entry.rows_skipped, entry.rows_displaced), (7, 0, None));
    }

    #[test]
    fn rejects_invalid_and_null_values() {
        let invalid_cells = [
            ("kind", Datum::Text("archived".to_owned())),
            ("rows_loaded", Datum::Number("-1".to_owned())),
            ("rows_read", Datum::Null),
            ("source_time", Datum::Text("yesterday".to_owned())),
            ("rows_skipped", Datum::Text("many".to_owned())),
            ("table_was_empty", Datum::Number("2".to_owned())),
        ];
        for (column, value) in invalid_cells {
            assert!(decode_with_value(column, value).is_err_and(|message| message.contains(column)), "{column}");
        }
    }
}
