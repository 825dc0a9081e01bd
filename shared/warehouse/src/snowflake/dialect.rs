//! Snowflake's SQL dialect.

use snowchute_core::generate_unique_suffix;
use snowchute_model::ColumnType::{self, *};

use super::render::render_plan;
use super::syntax::{self, TYPE_NAMES};
use crate::dialect::{Dialect, Namespace};
use crate::quote::{Ident, Literal, join_with_commas};
use crate::standard_types::{CatalogType, is_lossless_cast};
use crate::statement::{SqlColumn, Statement, TableKind};

pub const DIALECT: &dyn Dialect = &SnowflakeDialect;

const TIMESTAMP_FORMAT: &str = "YYYY-MM-DD\"T\"HH24:MI:SS.FF9";

struct SnowflakeDialect;

impl Dialect for SnowflakeDialect {
    fn quote_literal(&self, text: &str) -> Literal {
        syntax::quote_literal(text)
    }

    fn format_typed_literal(&self, text: &str, column_type: ColumnType) -> Literal {
        let literal = self.quote_literal(text);
        match column_type {
            Text(_) => literal,
            _ => Literal::from_escaped(format!("CAST({literal} AS {})", self.format_type(column_type))),
        }
    }

    fn fold_identifier_case(&self, name: &str) -> String {
        syntax::fold_identifier_case(name)
    }

    fn qualify_name(&self, namespace: &Namespace, schema: &str, name: &str) -> Ident {
        syntax::quote_path([&namespace.database, schema, name])
    }

    fn format_table_label(&self, schema: &str, name: &str) -> String {
        format!("{schema}.{name}")
    }

    fn format_internal_prefix(&self, schema: &str, name: &str) -> String {
        format!("{schema}__{name}")
    }

    /// The name is random, because a reused session may retain an earlier request's table.
    fn generate_temporary_name(&self, namespace: &Namespace, name: &str) -> Ident {
        self.qualify_internal_name(namespace, &format!("{name}_{}", generate_unique_suffix()))
    }

    fn format_type(&self, column_type: ColumnType) -> String {
        TYPE_NAMES.format_type(column_type)
    }

    fn format_cast_type(&self, column_type: ColumnType) -> String {
        self.format_type(column_type)
    }

    fn parse_type(&self, catalog_type: &str) -> ColumnType {
        let catalog_type = CatalogType::new(catalog_type);
        catalog_type.to_standard_type().unwrap_or_else(|| match catalog_type.name.as_str() {
            "number" => catalog_type.to_decimal(),
            "float" => Float,
            _ => catalog_type.to_text(),
        })
    }

    fn format_column_definition(&self, column: &SqlColumn) -> String {
        format!("{} {}", column.quoted, syntax::format_column_type(column))
    }

    fn build_monotonic_time(&self, previous_time: &str) -> String {
        // GREATEST converts to its first argument's type, and CURRENT_TIMESTAMP is a TIMESTAMP_LTZ.
        format!("GREATEST(CAST(CURRENT_TIMESTAMP() AS TIMESTAMP_TZ(9)), DATEADD(MILLISECOND, 1, {previous_time}))")
    }

    fn build_null_safe_equals(&self, left: &str, right: &str) -> String {
        format!("EQUAL_NULL({left}, {right})")
    }

    /// An existing table's timestamps may be TIMESTAMP_LTZ, which a `UNION` does not mix with TIMESTAMP_TZ.
    fn to_comparable(&self, value: &str, column_type: ColumnType) -> String {
        match column_type {
            TimestampTz(_) => format!("CAST({value} AS TIMESTAMP_TZ(9))"),
            _ => value.to_owned(),
        }
    }

    fn cast_metadata_timestamp(&self, value: &str) -> String {
        self.to_comparable(value, TimestampTz(ColumnType::NANOS))
    }

    fn build_instant_key(&self, value: &str) -> String {
        syntax::convert_to_utc(value)
    }

    fn build_sort_keys(&self, value: &str, column_type: ColumnType) -> Vec<String> {
        vec![self.to_comparable(value, column_type)]
    }

    fn build_file_name(&self, path: &str, prefix: &str) -> String {
        format!("SPLIT_PART({path}, '/', {})", prefix.matches('/').count() + 2)
    }

    /// There is no cast from `Float` to `Text`, because Snowflake formats a FLOAT with 10 significant digits.
    fn build_widening_cast(&self, value: &str, from: ColumnType, to: ColumnType) -> Option<String> {
        is_lossless_cast(from, to).then(|| match (from, to) {
            (Text(_), Text(_)) => value.to_owned(),
            (Decimal { scale: 1.., .. }, Text(_)) => trim_fraction(&format!("TO_VARCHAR({value})")),
            (Date, Text(_)) => format!("TO_VARCHAR({value}, 'YYYY-MM-DD')"),
            (Time(_), Text(_)) => format_time(value, "HH24:MI:SS.FF9"),
            (Timestamp(_), Text(_)) => format_time(value, TIMESTAMP_FORMAT),
            (TimestampTz(_), Text(_)) => {
                // Snowflake may format a zero offset as `Z`.
                let offset = format!("REPLACE(TO_VARCHAR({value}, 'TZH:TZM'), 'Z', '+00:00')");
                format!("{} || {offset}", format_time(value, TIMESTAMP_FORMAT))
            }
            (Json, Text(_)) => format!("TO_JSON({value})"),
            (_, Json) => format!("TO_VARIANT({value})"),
            // Parsing the digits yields the nearest float. A direct cast divides by a power of ten, and may not.
            (_, Float) => format!("CAST(TO_VARCHAR({value}) AS FLOAT)"),
            _ => format!("CAST({value} AS {})", self.format_type(to)),
        })
    }

    fn build_time_cast(&self, value: &str, from: ColumnType, to: ColumnType) -> String {
        let type_name = self.format_type(to);
        match (from, to) {
            (TimestampTz(_), _) => format!("CAST({} AS {type_name})", syntax::convert_to_utc(value)),
            // A cast would apply the session's `TIMEZONE`.
            (_, TimestampTz(_)) => {
                let local_time = format!("TO_VARCHAR(CAST({value} AS TIMESTAMP_NTZ(9)), '{TIMESTAMP_FORMAT}')");
                format!("CAST({local_time} || '+00:00' AS {type_name})")
            }
            _ => format!("CAST({value} AS {type_name})"),
        }
    }

    fn get_join_keywords(&self) -> &'static str {
        "INNER JOIN"
    }

    fn build_create_table(&self, kind: TableKind, table: &Ident, columns: &[SqlColumn]) -> Statement {
        let definitions = join_with_commas(columns.iter().map(|column| self.format_column_definition(column)));
        // A case-insensitive collation, inherited from the account or schema, would make distinct keys equal.
        Statement::Sql(format!("CREATE {} {table} ({definitions}) DEFAULT_DDL_COLLATION = ''", kind.as_sql()))
    }

    fn build_delete_matching(&self, table: &Ident, row_source: &str, condition: &str) -> String {
        format!("DELETE FROM {table} AS t USING {row_source} AS w WHERE {condition}")
    }

    fn build_update_matching(&self, table: &Ident, assignments: &str, row_source: &str, condition: &str) -> String {
        format!("UPDATE {table} AS t SET {assignments} FROM {row_source} AS w WHERE {condition}")
    }

    fn render_plan(&self, namespace: &Namespace, plan: &[Statement]) -> Vec<String> {
        render_plan(plan, syntax::qualify_stage(namespace).as_sql())
    }

    fn can_copy_under_lock(&self) -> bool {
        false
    }

    fn can_resize_column(&self) -> bool {
        true
    }

    fn has_stale_snapshots(&self) -> bool {
        true
    }
}

fn format_time(value: &str, format: &str) -> String {
    trim_fraction(&format!("TO_VARCHAR({value}, '{format}')"))
}

/// Removes the trailing zeros of `digits`, a string expression that has a decimal point, and then a trailing point.
fn trim_fraction(digits: &str) -> String {
    format!("RTRIM(RTRIM({digits}, '0'), '.')")
}
