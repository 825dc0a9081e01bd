//! SQLite's SQL dialect.

use snowchute_model::ColumnType::{self, *};
use snowchute_model::column_names;

use crate::dialect::{Dialect, Namespace};
use crate::quote::{Ident, Literal, join_with_commas};
use crate::snowflake;
use crate::standard_types::{CatalogType, TypeNames, is_lossless_cast};
use crate::statement::{SqlColumn, Statement, TableKind};

pub const DIALECT: &dyn Dialect = &SqliteDialect;

/// The SQL function, registered on each connection, that formats a number without losing digits.
pub(super) const DIGITS_FUNCTION: &str = "snowchute_digits";
/// The collation, registered on each connection, that compares timestamps as instants.
pub(super) const INSTANT_COLLATION: &str = "instant";

/// A type name that contains BLOB or TEXT stops SQLite from rounding a long number to a float.
const TYPE_NAMES: TypeNames =
    TypeNames { text: "TEXT", integer: "INTEGER", decimal: "DECIMAL_BLOB", json: "JSON_TEXT" };

struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn quote_literal(&self, text: &str) -> Literal {
        Literal::from_escaped(format!("'{}'", text.replace('\'', "''").replace('\0', "' || char(0) || '")))
    }

    fn format_typed_literal(&self, text: &str, column_type: ColumnType) -> Literal {
        let literal = self.quote_literal(text);
        match column_type {
            Decimal { .. } => Literal::from_escaped(format!("CAST({literal} AS NUMERIC)")),
            _ => literal,
        }
    }

    fn fold_identifier_case(&self, name: &str) -> String {
        name.to_owned()
    }

    fn qualify_name(&self, _namespace: &Namespace, _schema: &str, name: &str) -> Ident {
        self.quote_identifier(name)
    }

    fn format_table_label(&self, _schema: &str, name: &str) -> String {
        name.to_owned()
    }

    fn format_internal_prefix(&self, _schema: &str, name: &str) -> String {
        format!("_snowchute_{name}")
    }

    /// The name can be constant, because the driver drops temporary tables after each request.
    fn generate_temporary_name(&self, _namespace: &Namespace, name: &str) -> Ident {
        self.quote_identifier(&format!("_{name}"))
    }

    fn format_type(&self, column_type: ColumnType) -> String {
        TYPE_NAMES.format_type(column_type)
    }

    /// A cast to a timestamp's type name would convert the ISO 8601 string to a number.
    fn format_cast_type(&self, column_type: ColumnType) -> String {
        self.format_type(if matches!(column_type, TimestampTz(_)) { ColumnType::TEXT } else { column_type })
    }

    fn parse_type(&self, catalog_type: &str) -> ColumnType {
        let catalog_type = CatalogType::new(catalog_type);
        catalog_type.to_standard_type().unwrap_or_else(|| match catalog_type.name.as_str() {
            "decimal_blob" => catalog_type.to_decimal(),
            // The remaining arms follow SQLite's type affinity rules.
            name if name.contains("int") => Integer,
            "decimal" | "numeric" | "number" if catalog_type.get_precision() <= 15 => catalog_type.to_decimal(),
            name if name.is_empty() || ["char", "clob", "text", "blob"].iter().any(|part| name.contains(part)) => {
                catalog_type.to_text()
            }
            _ => Float,
        })
    }

    fn format_column_definition(&self, column: &SqlColumn) -> String {
        let definition = format!("{} {}", column.quoted, self.format_type(column.column_type));
        // These columns are always in UTC, so other SQLite clients, which lack the collation, can still compare them.
        let is_utc = column_names::METADATA.iter().chain(&column_names::VALIDITY).any(|name| *name == column.name);
        let needs_collation = matches!(column.column_type, TimestampTz(_)) && !is_utc;
        if needs_collation { format!("{definition} COLLATE {INSTANT_COLLATION}") } else { definition }
    }

    fn build_monotonic_time(&self, previous_time: &str) -> String {
        let format = "'%Y-%m-%dT%H:%M:%f+00:00'";
        format!("MAX(strftime({format}, 'now'), strftime({format}, {previous_time}, '+0.001 seconds'))")
    }

    fn build_null_safe_equals(&self, left: &str, right: &str) -> String {
        format!("{left} IS {right}")
    }

    /// An existing table's timestamps may lack the collation.
    fn to_comparable(&self, value: &str, column_type: ColumnType) -> String {
        match column_type {
            TimestampTz(_) => format!("{value} COLLATE {INSTANT_COLLATION}"),
            _ => value.to_owned(),
        }
    }

    fn cast_metadata_timestamp(&self, value: &str) -> String {
        value.to_owned()
    }

    fn build_instant_key(&self, value: &str) -> String {
        let (offset_secs, fraction) = (format_offset_secs(value), format_fraction(value));
        format!("(COALESCE(unixepoch({value}), unixepoch(SUBSTR({value}, 1, 19)) - {offset_secs}) || {fraction})")
    }

    /// A long decimal is stored as text, which would sort after all numbers.
    fn build_sort_keys(&self, value: &str, column_type: ColumnType) -> Vec<String> {
        match column_type {
            Decimal { .. } => vec![format!("CAST({value} AS REAL)"), value.to_owned()],
            _ => vec![self.to_comparable(value, column_type)],
        }
    }

    fn build_file_name(&self, path: &str, prefix: &str) -> String {
        let start = prefix.len() + 1;
        format!("SUBSTR({path}, {start} + INSTR(SUBSTR({path}, {start}), '/'))")
    }

    fn build_widening_cast(&self, value: &str, from: ColumnType, to: ColumnType) -> Option<String> {
        (is_lossless_cast(from, to) || matches!((from, to), (Float, Text(_)))).then(|| match (from, to) {
            (Boolean, Text(_) | Json) => format!("CASE {value} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END"),
            (Integer | Decimal { .. } | Float, Text(_) | Json) => format!("{DIGITS_FUNCTION}({value})"),
            (_, Json) => format!("NULLIF(json_quote({value}), 'null')"),
            (Date, Timestamp(_)) => format!("{value} || 'T00:00:00'"),
            _ => value.to_owned(),
        })
    }

    fn build_time_cast(&self, value: &str, from: ColumnType, to: ColumnType) -> String {
        match (from, to) {
            (TimestampTz(_), _) => {
                let seconds = format!("unixepoch(SUBSTR({value}, 1, 19)) - {}", format_offset_secs(value));
                let shifted = format!("strftime('%Y-%m-%dT%H:%M:%S', {seconds}, 'unixepoch')");
                let utc = format!(
                    "CASE WHEN SUBSTR({value}, -6) = '+00:00' THEN {value} \
                     ELSE COALESCE({shifted} || {} || '+00:00', {value}) END",
                    format_fraction(value)
                );
                match to {
                    Date => format!("SUBSTR({utc}, 1, 10)"),
                    Timestamp(_) => format!("REPLACE({utc}, '+00:00', '')"),
                    _ => utc,
                }
            }
            (Date, Timestamp(_)) => format!("({value} || 'T00:00:00')"),
            (Date, TimestampTz(_)) => format!("({value} || 'T00:00:00+00:00')"),
            (Timestamp(_), Date) => format!("SUBSTR({value}, 1, 10)"),
            (Timestamp(_), TimestampTz(_)) => format!("({value} || '+00:00')"),
            _ => value.to_owned(),
        }
    }

    /// SQLite has no statistics for these tables, and `CROSS JOIN` fixes the join order.
    fn get_join_keywords(&self) -> &'static str {
        "CROSS JOIN"
    }

    fn build_create_table(&self, kind: TableKind, table: &Ident, columns: &[SqlColumn]) -> Statement {
        let definitions = join_with_commas(columns.iter().map(|column| self.format_column_definition(column)));
        Statement::Sql(format!("CREATE {} {table} ({definitions})", kind.as_sql()))
    }

    fn build_delete_matching(&self, table: &Ident, row_source: &str, condition: &str) -> String {
        format!(
            "DELETE FROM {table} WHERE _rowid_ IN \
             (SELECT t._rowid_ FROM {row_source} AS w CROSS JOIN {table} AS t ON {condition})"
        )
    }

    /// The `LIMIT` stops SQLite from flattening the subquery, and then scanning `table`.
    fn build_update_matching(&self, table: &Ident, assignments: &str, row_source: &str, condition: &str) -> String {
        format!(
            "UPDATE {table} AS t SET {assignments} FROM (SELECT t._rowid_ AS row_id, w.* FROM {row_source} AS w \
             CROSS JOIN {table} AS t ON {condition} LIMIT -1) AS w WHERE t._rowid_ = w.row_id"
        )
    }

    /// SQLite has no SQL for a copy or an assertion. The stage `work` represents the work bucket.
    fn render_plan(&self, _namespace: &Namespace, plan: &[Statement]) -> Vec<String> {
        snowflake::render_plan(plan, "work")
    }

    fn can_copy_under_lock(&self) -> bool {
        true
    }

    fn can_resize_column(&self) -> bool {
        false
    }

    fn has_stale_snapshots(&self) -> bool {
        false
    }
}

/// Returns the offset of a timestamp in seconds. `unixepoch` cannot apply it, because it returns null if the offset
/// exceeds 14:59 or moves the instant past the year 9999.
fn format_offset_secs(timestamp: &str) -> String {
    format!("(SUBSTR({timestamp}, -6, 3) * 3600 + (SUBSTR({timestamp}, -6, 1) || SUBSTR({timestamp}, -2)) * 60)")
}

/// Returns the fraction, which lies between the 19 characters of the date and time, and the 6 of the offset.
fn format_fraction(timestamp: &str) -> String {
    format!("SUBSTR({timestamp}, 20, LENGTH({timestamp}) - 25)")
}
