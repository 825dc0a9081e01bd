//! Snowflake's `COPY` from staged Parquet. A transform may use only the functions that Snowflake lists for it.

use snowchute_model::ColumnType;

use super::syntax::{convert_to_utc, format_column_type, quote_literal};
use crate::quote::{Ident, join_with_commas};
use crate::statement::SqlColumn;

/// The file format options. Without logical types, Snowflake reads timestamps as integers. The vectorized scanner
/// implies them, but Snowflake may fall back to its older scanner. Without `NULL_IF = ()`, `\N` loads as null.
pub const PARQUET_FORMAT: &str =
    "TYPE = PARQUET USE_VECTORIZED_SCANNER = TRUE USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE NULL_IF = ()";

/// Returns a `COPY INTO` statement without its options. `extra_column` is an additional column and its expression.
pub fn build_copy_into(
    table: &Ident,
    columns: &[SqlColumn],
    extra_column: Option<&(Ident, String)>,
    stage_path: &str,
) -> String {
    let (extra_name, extra_value) = extra_column.map(|(name, value)| (name, value.clone())).unzip();
    let names = join_with_commas(columns.iter().map(|column| &column.quoted).chain(extra_name));
    let values = join_with_commas(columns.iter().map(build_projection).chain(extra_value));
    format!("COPY INTO {table} ({names}) FROM (SELECT {values} FROM @{stage_path})")
}

/// Returns the expression for the time at which a pipe read the file, in the type of `column`.
pub fn build_scan_time(column: &SqlColumn) -> String {
    const SCAN_TIME: &str = "METADATA$START_SCAN_TIME";
    if column.is_ltz { SCAN_TIME.to_owned() } else { convert_to_utc(SCAN_TIME) }
}

fn build_projection(column: &SqlColumn) -> String {
    // The name is a string, because `QUOTED_IDENTIFIERS_IGNORE_CASE` could change the case of `$1:"name"`.
    let field = format!("GET($1, {})", quote_literal(&column.name));
    let cast = format!("{field}::{}", format_column_type(column));
    match column.column_type {
        // A direct cast would produce a VARIANT that holds a string.
        ColumnType::Json => format!("PARSE_JSON({field}::VARCHAR)"),
        // A cast to `VARCHAR(n)` would truncate a long string, whereas the insert fails on it.
        ColumnType::Text(_) => format!("{field}::VARCHAR"),
        // A file has either UTC timestamps, which are read as TIMESTAMP_LTZ, or ISO 8601 strings with offsets.
        ColumnType::TimestampTz(fraction_digits) if !column.is_ltz => {
            let utc = convert_to_utc(&format!("{field}::TIMESTAMP_LTZ({fraction_digits})"));
            format!("IFF(IS_TIMESTAMP_LTZ({field}), {utc}, {cast})")
        }
        _ => cast,
    }
}
