//! The statements that make the rows of child tables follow their parents, in every write mode.
//!
//! A child row has the `_load_id` and `_source_row` of its parent's row, and exists exactly while that row does. Each
//! statement looks up the children of the affected parents, so its cost does not depend on the size of the table.

use std::sync::Arc;

use snowchute_model::column_names::{self, LOAD_ID, SOURCE_ROW};
use snowchute_warehouse::{Ident, SqlColumn, Statement, join_with_commas};

use crate::ledger::LedgerEntry;
use crate::schema::{TableSchema, TableState};
use crate::table::Table;

/// The condition that the child row `t` belongs to the parent that `w` identifies.
const IS_CHILD: &str = "t._load_id = w.load_id AND t._source_row = w.source_row";

/// The child tables of `table`, which has `schema`. Without children, no method returns a statement.
#[derive(Clone, Copy)]
pub struct ChildRows<'a> {
    pub table: &'a Table,
    pub schema: &'a TableSchema,
}

impl ChildRows<'_> {
    /// Asserts that no child's schema has changed. Requires the lock.
    pub fn assert_epochs(self) -> Vec<Statement> {
        let children = self.table.iter_children(self.schema);
        children.map(|(child, state)| child.ledger.assert_epoch(state.epoch, false)).collect()
    }

    pub fn create_indexes(self) -> Vec<Statement> {
        let create_index =
            |table: Ident| Statement::CreateIndex { table, columns: vec![LOAD_ID.into(), SOURCE_ROW.into()] };
        self.list_stored_tables().into_iter().map(create_index).collect()
    }

    /// Deletes the children of `loads`, and their observations.
    pub fn delete_loads(self, loads: &[LedgerEntry]) -> Vec<Statement> {
        let load_ids = self.table.dialect.quote_literal_list(loads.iter().map(|load| &load.load_id));
        let tables = self.list_stored_tables().into_iter().filter(|_| !load_ids.is_empty());
        tables.map(|table| Statement::Sql(format!("DELETE FROM {table} WHERE {LOAD_ID} IN ({load_ids})"))).collect()
    }

    /// Deletes the children of the parents in `row_source`, a `FROM` clause in which they are aliased `t`.
    pub fn delete_children(self, row_source: &str) -> Vec<Statement> {
        let parents = select_identities(row_source);
        let build_delete = |child: &Table| self.table.dialect.build_delete_matching(&child.name, &parents, IS_CHILD);
        self.table.iter_children(self.schema).map(|(child, _)| Statement::Sql(build_delete(&child))).collect()
    }

    /// Makes the children of the parents in `row_source`, which are aliased `t`, equal to their observations.
    pub fn restore_children(self, row_source: &str) -> Vec<Statement> {
        let (dialect, commit_time) = (self.table.dialect, self.table.ledger.select_lock_column("committed_at"));
        let format_value = |column: &SqlColumn| match column.name.as_str() {
            column_names::LOADED_AT => column.cast_for_insert(&commit_time),
            _ => format!("t.{}", column.quoted),
        };
        // A user may have deleted such a parent and left its children.
        let mut statements = self.delete_children(row_source);
        for (child, state) in self.table.iter_children(self.schema) {
            let columns = state.schema.list_observed_columns(dialect);
            statements.push(Statement::Sql(format!(
                "INSERT INTO {} ({}) SELECT {} FROM {} AS w {} {} AS t ON {IS_CHILD}",
                child.name,
                join_with_commas(columns.iter().map(|column| &column.quoted)),
                join_with_commas(columns.iter().map(format_value)),
                select_identities(row_source),
                dialect.get_join_keywords(),
                child.observations,
            )));
        }
        statements
    }

    /// Copies the rows of each child to its observations if there are none, as after a change of `mode`.
    pub fn adopt_rows(self) -> Vec<Statement> {
        let build_insert = |(child, state): (Arc<Table>, &TableState)| {
            let Table { name, observations, dialect, .. } = &*child;
            let columns = state.schema.list_observed_columns(*dialect);
            let columns = join_with_commas(columns.iter().map(|column| &column.quoted));
            Statement::Sql(format!(
                "INSERT INTO {observations} ({columns}) SELECT {columns} FROM {name} \
                 WHERE NOT EXISTS (SELECT 1 FROM {observations})"
            ))
        };
        self.table.iter_children(self.schema).map(build_insert).collect()
    }

    /// Lists each child table, and its observations if it has them.
    fn list_stored_tables(self) -> Vec<Ident> {
        let mut tables = Vec::new();
        for (child, state) in self.table.iter_children(self.schema) {
            tables.push(child.name.clone());
            tables.extend(state.schema.has_observations.then(|| child.observations.clone()));
        }
        tables
    }
}

fn select_identities(row_source: &str) -> String {
    format!("(SELECT t.{LOAD_ID} AS load_id, t.{SOURCE_ROW} AS source_row FROM {row_source})")
}
