//! Runs the statements of a plan on a SQLite connection.

use rusqlite::Connection;
use snowchute_core::hash_parts;
use snowchute_core::storage::{BlockingReadContext, Bucket};

use super::connection::roll_back_transaction;
use super::copy::copy_files;
use crate::error::{Result, WarehouseError};
use crate::quote::{Ident, join_with_commas};
use crate::statement::{AssertionKind, Statement};

/// Runs `plan` until a statement fails. Then rolls back any open transaction, and drops all temporary tables.
pub fn execute_plan(
    connection: &Connection,
    plan: &[Statement],
    work_bucket: &Bucket,
    read_context: &BlockingReadContext,
) -> Result<()> {
    let run_plan =
        || plan.iter().try_for_each(|statement| run_statement(connection, statement, work_bucket, read_context));
    let result = match plan.iter().any(|statement| matches!(statement, Statement::DropColumns { .. })) {
        true => run_without_dependents(connection, plan, run_plan),
        false => run_plan(),
    };
    roll_back_transaction(connection)?;
    drop_temporary_tables(connection)?;
    result
}

fn drop_temporary_tables(connection: &Connection) -> rusqlite::Result<()> {
    let sql = "SELECT name FROM sqlite_temp_schema WHERE type = 'table'";
    let names: Vec<String> =
        connection.prepare_cached(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    names.iter().try_for_each(|name| connection.execute_batch(&format!("DROP TABLE temp.{}", Ident::from_exact(name))))
}

fn run_statement(
    connection: &Connection,
    statement: &Statement,
    work_bucket: &Bucket,
    read_context: &BlockingReadContext,
) -> Result<()> {
    match statement {
        Statement::Sql(sql) => {
            // A hook may be a query, which only runs to completion if every row is fetched.
            let mut prepared = connection.prepare(sql)?;
            let mut rows = prepared.raw_query();
            while rows.next()?.is_some() {}
        }
        Statement::Begin => connection.execute_batch("BEGIN IMMEDIATE")?,
        Statement::Commit => connection.execute_batch("COMMIT")?,
        Statement::Assert { kind, row_source, expected_count } => {
            let sql = format!("SELECT COUNT(*) FROM {row_source}");
            let actual_count: i64 = connection.query_one(&sql, [], |row| row.get(0))?;
            if actual_count as u64 != *expected_count {
                return Err(WarehouseError::Assertion(*kind));
            }
        }
        Statement::Copy(copy) => {
            let needs_transaction = connection.is_autocommit();
            connection.execute_batch(if needs_transaction { "BEGIN" } else { "" })?;
            let files = copy.files.iter().map(|file| read_context.open_immutable(work_bucket, &file.key, file.size));
            if copy_files(connection, copy, &Vec::from_iter(files))? != copy.row_count {
                return Err(WarehouseError::Assertion(AssertionKind::RowCount));
            }
            connection.execute_batch(if needs_transaction { "COMMIT" } else { "" })?;
        }
        Statement::DropColumns { table, columns } => {
            for column in columns {
                connection.execute_batch(&format!("ALTER TABLE {table} DROP COLUMN {column}"))?;
            }
        }
        Statement::CreateIndex { table, columns } => {
            let columns = join_with_commas(columns);
            let index = format!("_snowchute_index_{}", &hash_parts(&[table.as_sql(), &columns])[..16]);
            connection.execute_batch(&format!("CREATE INDEX IF NOT EXISTS {index} ON {table} ({columns})"))?;
        }
    }
    Ok(())
}

/// Drops the views, triggers and indexes, calls `run_plan` and recreates them, in one transaction. SQLite cannot drop a
/// column that one of them references.
fn run_without_dependents(
    connection: &Connection,
    plan: &[Statement],
    run_plan: impl FnOnce() -> Result<()>,
) -> Result<()> {
    connection.execute_batch("BEGIN IMMEDIATE")?;
    let sql =
        "SELECT type, name, tbl_name, sql FROM sqlite_schema WHERE type <> 'table' AND sql IS NOT NULL ORDER BY rowid";
    let read_row = |row: &rusqlite::Row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]);
    let mut dependents: Vec<[String; 4]> =
        connection.prepare(sql)?.query_map([], read_row)?.collect::<Result<_, _>>()?;
    let is_altered = |name: &str| {
        let matches_name = |table: &Ident| table.as_sql().eq_ignore_ascii_case(Ident::from_exact(name).as_sql());
        plan.iter().any(|statement| matches!(statement, Statement::DropColumns { table, .. } if matches_name(table)))
    };
    dependents.retain(|[kind, _, table, _]| kind != "index" || is_altered(table));
    for [kind, name, ..] in dependents.iter().rev() {
        connection.execute_batch(&format!("DROP {kind} {}", Ident::from_exact(name)))?;
    }
    run_plan()?;
    dependents.iter().try_for_each(|[.., sql]| connection.execute_batch(sql))?;
    Ok(connection.execute_batch("COMMIT")?)
}
