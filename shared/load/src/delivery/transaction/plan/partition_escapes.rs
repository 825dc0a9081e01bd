//! Decodes the Hive escapes that an earlier snowchute version stored in key columns.

use std::collections::BTreeSet;

use snowchute_model::{ColumnType, column_names};
use snowchute_warehouse::Statement;

use super::hooks::quote_path_value;
use crate::write_mode::StagedBatch;

/// Returns the updates that decode the stored keys of the partitions that `batch` loads. Without them, the new rows
/// would not supersede the old ones.
pub(super) fn decode_stored_partitions(batch: &StagedBatch) -> Vec<Statement> {
    let (table, dialect, key) = (&batch.table.name, batch.table.dialect, batch.pipeline.get_key_columns());
    let captures = batch.loads.iter().flat_map(|load| load.raw_captures.iter().zip(&load.captures));
    let escaped_captures: BTreeSet<_> = captures.filter(|(raw, decoded)| raw != decoded).collect();
    let build_update = |((name, raw), (_, value)): (&(String, String), &(String, String))| {
        let name = Some(column_names::normalize_name(name)).filter(|name| key.contains(name))?;
        let column = batch.schema.columns.iter().find(|column| column.name == name)?;
        let quoted = dialect.to_sql_column(column).quoted;
        let (raw, value) = (dialect.quote_literal(raw), quote_path_value(dialect, value));
        // The path of a value that decodes to `raw` does not contain `raw`.
        let condition = format!("{quoted} = {raw} AND REPLACE(_source, {raw}, '') <> _source");
        matches!(column.column_type, Some(ColumnType::Text(_)))
            .then(|| Statement::Sql(format!("UPDATE {table} SET {quoted} = {value} WHERE {condition}")))
    };
    escaped_captures.into_iter().filter_map(build_update).collect()
}
