//! Migrates the child tables of a table.
//!
//! A child table has its own schema, epoch and migrations, in a ledger that has no entries. It shares the lock of its
//! parent, so one transaction can write both.

use snowchute_model::Column;
use snowchute_model::column_names::{LOAD_ID, SOURCE_ROW};
use snowchute_warehouse::{Result, TableKind};

use super::handle::Table;
use super::migration::{Refill, start_migration, start_refill_migration};
use super::snapshot::read_lock_row;
use crate::schema::{HierarchyEvolver, TableSchema, TableState, find_parent_column, needs_refill};

/// Starts the next migration that `evolver` requires, of `table` or of a child. See [`start_migration`].
pub async fn start_next_migration(table: &Table, state: &TableState, evolver: &HierarchyEvolver<'_>) -> Result<()> {
    match evolver.find_next_migration() {
        None => Ok(()),
        Some((None, schema)) => start_migration(table, state, schema).await,
        Some((Some(name), schema)) => start_child_migration(table, state, name, schema).await,
    }
}

/// Creates or drops the observations of each child, so that they match those of the parent, which has `schema`.
pub async fn synchronize_child_observations(table: &Table, schema: &TableSchema) -> Result<()> {
    for (child, state) in table.iter_children(schema) {
        let next_schema = TableSchema { has_observations: schema.has_observations, ..state.schema.clone() };
        if next_schema != state.schema {
            start_migration(&child, state, &next_schema).await?;
        }
        child.execute_plan(&child.drop_unused_observation_tables(&next_schema)).await?;
    }
    Ok(())
}

/// Creates `table` and its observations with their recorded columns, unless they exist.
pub async fn create_recorded_tables(table: &Table) -> Result<()> {
    let Some(schema) = read_lock_row(table).await?.and_then(|lock_row| lock_row.schema) else { return Ok(()) };
    let mut plan = table.create_observation_tables(&schema);
    plan.push(table.dialect.build_create_table(
        TableKind::IfNotExists,
        &table.name,
        &schema.to_sql_columns(table.dialect),
    ));
    table.execute_plan(&plan).await
}

/// A key column that the parent has retyped gets its values from the parent, in a migration of its own.
async fn start_child_migration(table: &Table, state: &TableState, name: &str, next_schema: &TableSchema) -> Result<()> {
    let (child, child_state) = (table.get_child(name), &state.schema.children[name]);
    for (index, (current, next)) in child_state.schema.columns.iter().zip(&next_schema.columns).enumerate() {
        let is_retyped = current.column_type.zip(next.column_type).is_some_and(|(old, new)| needs_refill(old, new));
        if let Some(parent_column) = find_parent_column(&state.schema, next).filter(|_| is_retyped) {
            let refill = build_key_refill(table, &state.schema, parent_column, &next.name);
            let mut schema = child_state.schema.clone();
            schema.columns[index] = next.clone();
            return start_refill_migration(&child, child_state, &schema, Some(&refill)).await;
        }
    }
    start_migration(&child, child_state, next_schema).await
}

/// Returns the refill that copies `parent_column` of `table` into the column `name` of a child.
fn build_key_refill(table: &Table, schema: &TableSchema, parent_column: &Column, name: &str) -> Refill {
    let source_table = if schema.has_observations { &table.observations } else { &table.name };
    let value = table.dialect.to_sql_column(parent_column).quoted;
    Refill {
        column: name.to_owned(),
        values: format!("(SELECT {LOAD_ID}, {SOURCE_ROW}, {value} AS new_value, 1 AS is_found FROM {source_table})"),
        condition: format!("m.{LOAD_ID} = t.{LOAD_ID} AND m.{SOURCE_ROW} = t.{SOURCE_ROW}"),
        // A user may have deleted a parent row and left its children.
        allows_cast: true,
        ..Refill::default()
    }
}
