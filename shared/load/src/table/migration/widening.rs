//! Plans the widening of a column so that it loses no value and no attribute.

use std::collections::HashMap;

use snowchute_model::{Column, ColumnType, column_names};
use snowchute_warehouse::{CatalogColumn, EXEMPTION_HINT, Ident, Result, SqlColumn, TableDefinition, WarehouseError};

use super::refill::Refill;
use crate::schema::TableSchema;
use crate::table::handle::Table;

pub struct Widening {
    pub previous: Column,
    pub from: SqlColumn,
    pub to: SqlColumn,
    /// `None` if `ALTER COLUMN` can change the type in place.
    pub copy: Option<ColumnCopy>,
}

impl Widening {
    /// Returns whether the widening only increases a string's length or a number's precision.
    fn is_size_change(&self) -> bool {
        use ColumnType::*;
        match (self.from.column_type, self.to.column_type) {
            (Text(Some(from)), Text(to)) => to.is_none_or(|to| to >= from),
            (Decimal { scale: 0, .. }, Integer) => true,
            (Decimal { precision: from, scale: from_scale }, Decimal { precision: to, scale: to_scale }) => {
                from_scale == to_scale && to >= from
            }
            _ => false,
        }
    }
}

pub struct ColumnCopy {
    /// The expression that fills the copy. `None` if a [`Refill`] alone does that, or if the column has had no type and
    /// so must contain only nulls.
    pub value: Option<String>,
    /// The clauses that follow the type in the copy's definition.
    pub clauses: String,
    pub is_not_null: bool,
}

/// Returns a widening for each column of `current_schema` whose SQL type differs in `next_schema`. Fails with
/// [`WarehouseError::Data`] if one of them cannot be widened safely.
pub async fn plan_widenings(
    table: &Table,
    current_schema: &TableSchema,
    next_schema: &TableSchema,
    refill: Option<&Refill>,
) -> Result<Vec<Widening>> {
    let dialect = table.dialect;
    let [current_columns, next_columns] =
        [current_schema, next_schema].map(|schema| [schema.columns.clone(), schema.list_derived_columns()].concat());
    let next_columns: HashMap<&str, &Column> = next_columns.iter().map(|column| (&*column.name, column)).collect();
    let create_widening = |current: &Column| {
        let (from, to) = (dialect.to_sql_column(current), dialect.to_sql_column(next_columns.get(&*current.name)?));
        let has_changed = dialect.format_type(from.column_type) != dialect.format_type(to.column_type);
        has_changed.then(|| Widening { previous: current.clone(), from, to, copy: None })
    };
    let mut widenings: Vec<Widening> = current_columns.iter().filter_map(create_widening).collect();
    let needs_copy = |widening: &Widening| !(dialect.can_resize_column() && widening.is_size_change());
    if !widenings.iter().any(needs_copy) {
        return Ok(widenings);
    }
    let fetch_definition = table.warehouse.fetch_table_definition(&table.name, &table.label);
    let (catalog_columns, definition) = futures::try_join!(table.fetch_catalog_columns(), fetch_definition)?;
    for widening in widenings.iter_mut().filter(|widening| needs_copy(widening)) {
        let Widening { from, to, .. } = &*widening;
        // If the column is absent, another migration is in progress, and the plan's epoch assertion will fail.
        let column = catalog_columns.iter().flatten().find(|column| Ident::from_exact(&column.name) == from.quoted);
        let refill = refill.filter(|refill| refill.column == from.name);
        let copy = plan_copy(table, widening, &column.cloned().unwrap_or_default(), &definition, refill);
        widening.copy = Some(copy.map_err(|cause| {
            let message = format!(
                "the column {} cannot change from {} to {}, because {cause}. Alternatively, declare a new column with \
                 `from`, or alter this one manually. Then run `snowchute reload` on the source",
                from.name, from.column_type, to.column_type
            );
            WarehouseError::Data(message.into())
        })?);
    }
    Ok(widenings)
}

/// The error describes what a copy of `column` would lose, and how to avoid that.
fn plan_copy(
    table: &Table,
    widening: &Widening,
    column: &CatalogColumn,
    definition: &TableDefinition,
    refill: Option<&Refill>,
) -> Result<ColumnCopy, String> {
    if definition.is_table_protected && !table.warehouse.is_policy_exempt() {
        return Err(format!(
            "the table has a policy, or a tag that can carry one, so a copy could miss values. {EXEMPTION_HINT}"
        ));
    }
    if definition.clustering_columns.contains(&column.name) {
        return Err("it belongs to the clustering key. Drop the key during the load".to_owned());
    }
    if let Some(attribute) = find_lost_attribute(widening, column, definition) {
        return Err(format!("a copy of it would lose its {attribute}. Remove that during the load"));
    }
    let Widening { previous, from, to, .. } = widening;
    let cast = table.dialect.build_widening_cast(from.quoted.as_sql(), from.column_type, to.column_type);
    let value = match refill {
        Some(refill) => cast.filter(|_| refill.allows_cast),
        None if previous.column_type.is_none() => None,
        // The periods are recomputed after the migration, so this cast may drop a time of day or an offset.
        None if column_names::VALIDITY.contains(&from.name.as_str()) && is_time(from) && is_time(to) => {
            Some(table.dialect.build_time_cast(from.quoted.as_sql(), from.column_type, to.column_type))
        }
        None => Some(cast.ok_or("the cast could change stored values. Load a new table")?),
    };
    let mut clauses = String::new();
    if !column.default.is_empty() {
        clauses += &format!(" DEFAULT {}", column.default);
    }
    if !column.comment.is_empty() {
        clauses += &format!(" COMMENT {}", table.dialect.quote_literal(&column.comment));
    }
    Ok(ColumnCopy { value, clauses, is_not_null: column.is_not_null })
}

fn is_time(column: &SqlColumn) -> bool {
    matches!(column.column_type, ColumnType::Date | ColumnType::Timestamp(_) | ColumnType::TimestampTz(_))
}

fn find_lost_attribute(
    widening: &Widening,
    column: &CatalogColumn,
    definition: &TableDefinition,
) -> Option<&'static str> {
    let next_type = widening.to.column_type;
    let attributes = [
        (definition.protected_columns.contains(&column.name), "policy or tag"),
        // A default remains valid only if just the size changes.
        (!column.default.is_empty() && !widening.is_size_change(), "default"),
        (column.has_key_constraint, "key constraint"),
        (!column.collation.is_empty() && matches!(next_type, ColumnType::Text(_)), "collation"),
        // Snowflake sets NOT NULL on a VARIANT only in an empty table.
        (column.is_not_null && next_type == ColumnType::Json, "NOT NULL constraint"),
    ];
    attributes.into_iter().find_map(|(is_lost, attribute)| is_lost.then_some(attribute))
}
