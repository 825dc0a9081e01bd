//! Queries the invalid rows that were rejected under `max_rejected`.

use snowchute_convert::REJECT_COLUMNS;
use snowchute_core::Result;
use snowchute_model::{InvalidRow, column_names};
use snowchute_warehouse::{Datum, WarehouseError, join_with_commas};

use crate::pipeline_loader::PipelineLoader;

/// Returns up to `max_rows` of the newest rows of `<table>_rejects`, each with its source name. `source` restricts
/// them to one source. The query resumes the warehouse.
pub async fn query_rejected_rows(
    loader: &PipelineLoader,
    source: Option<&str>,
    max_rows: usize,
) -> Result<Vec<(String, InvalidRow)>> {
    let (table, dialect) = (loader.get_table(), loader.get_table().dialect);
    let [source_name, source_row, loaded_at] =
        [column_names::SOURCE, column_names::SOURCE_ROW, column_names::LOADED_AT]
            .map(|name| dialect.quote_identifier(name));
    let filter =
        source.map(|name| format!(" WHERE {source_name} = {}", dialect.quote_literal(name))).unwrap_or_default();
    let sql = format!(
        "SELECT {source_name}, {} FROM {}{filter} ORDER BY {loaded_at} DESC, {source_name}, {source_row} \
         LIMIT {max_rows}",
        join_with_commas(REJECT_COLUMNS.map(|(name, _)| dialect.quote_identifier(name))),
        table.rejects,
    );
    match table.query_rows(&sql).await {
        // The table is not created until a row is rejected.
        Err(WarehouseError::NotFound(_)) => Ok(Vec::new()),
        rows => rows?.iter().map(|row| decode_row(row)).collect(),
    }
}

/// `row` has the source name, followed by the values of `REJECT_COLUMNS`.
fn decode_row(row: &[Datum]) -> Result<(String, InvalidRow)> {
    let get_string = |index: usize| row[index].as_str().to_owned();
    let invalid_row = InvalidRow {
        file: get_string(1),
        line: if row[2] == Datum::Null { 0 } else { row[2].parse_u64()? },
        column: (row[3] != Datum::Null).then(|| get_string(3)),
        reason: get_string(4),
        raw: get_string(5),
        hints: Vec::new(),
    };
    Ok((get_string(0), invalid_row))
}
