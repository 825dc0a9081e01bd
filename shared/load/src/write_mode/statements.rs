//! Statements that several write modes and the commit plan share.

use snowchute_model::column_names;
use snowchute_warehouse::{CopyStatement, Dialect, Ident, SqlColumn, Statement, TableKind};

use super::child_rows::ChildRows;
use super::strategy::StagedBatch;
use crate::schema::METADATA_COLUMNS;
use crate::staged_load::StagedRelation;
use crate::table::Table;

/// Lists the metadata columns that staged Parquet has. The commit itself sets `_loaded_at`.
pub fn list_staged_metadata(dialect: &dyn Dialect) -> Vec<SqlColumn> {
    let mut columns = dialect.build_columns(&METADATA_COLUMNS);
    columns.retain(|column| column.name != column_names::LOADED_AT);
    columns
}

/// Builds the `COPY` of all `relations` into `table`. Returns `None` if they have no rows.
pub fn build_copy<'a>(
    table: &Ident,
    columns: &[SqlColumn],
    relations: impl IntoIterator<Item = &'a StagedRelation>,
) -> Option<CopyStatement> {
    let mut combined = StagedRelation::default();
    relations.into_iter().for_each(|relation| combined.append_relation(relation.clone()));
    let StagedRelation { files, row_count } = combined;
    (row_count > 0).then(|| CopyStatement {
        table: table.clone(),
        columns: columns.to_vec(),
        extra_column: None,
        files,
        row_count,
    })
}

/// Returns the statements that create the destination of `copy` as a temporary table, and fill it.
pub fn stage_in_temporary_table(dialect: &dyn Dialect, copy: CopyStatement) -> [Statement; 2] {
    [dialect.build_create_table(TableKind::Temporary, &copy.table, &copy.columns), Statement::Copy(copy)]
}

/// Deletes the rows of the batch's table that satisfy `condition`, in which it is aliased `t`, as superseded.
pub(super) fn delete_superseded_rows(batch: &StagedBatch, condition: &str) -> Vec<Statement> {
    let row_source = format!("{} AS t WHERE {condition}", batch.table.name);
    displace_rows(batch.get_children(), &row_source, format!("DELETE FROM {row_source}"))
}

/// Counts the rows of `row_source` as displaced, deletes their children, and then runs `delete`, which must delete
/// exactly those rows. `row_source` is a `FROM` clause that yields each of them once, with the alias `t`.
pub(super) fn displace_rows(children: ChildRows, row_source: &str, delete: String) -> Vec<Statement> {
    let mut statements = vec![children.table.ledger.record_displaced_rows(row_source)];
    statements.extend(children.delete_children(row_source));
    statements.push(Statement::Sql(delete));
    statements
}

/// Moves the rows of `row_source` from `rows_superseded` to `rows_loaded` in the entries of their loads.
/// `load_id` is the expression for a row's load id.
pub(super) fn record_loaded_rows(table: &Table, row_source: &str, load_id: &str) -> Statement {
    Statement::Sql(format!(
        "UPDATE {} SET rows_loaded = c.row_count, rows_superseded = rows_superseded - c.row_count \
         FROM (SELECT {load_id} AS staged_id, COUNT(*) AS row_count FROM {row_source} GROUP BY {load_id}) AS c \
         WHERE load_id = c.staged_id",
        table.ledger.name
    ))
}
