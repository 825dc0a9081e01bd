//! Runs concurrent transactions through the ledger's lock and its snapshot check.

use futures::future::join_all;
use snowchute_core::Result;
use snowchute_load::Table;
use snowchute_warehouse::{Datum, Ident, Statement};

use super::scratch_schema::{APPEND_OPTIONS, ScratchSchema};
use crate::doctor::context::ensure_condition;

/// Well below Snowflake's limit of 20 statements that wait for one lock.
const WORKER_COUNT: u32 = 8;

pub async fn check_concurrent_commits(schema: &ScratchSchema<'_>, commit_count: u32) {
    let subject = format!("each of {commit_count} racing commits sees every commit before it");
    schema.report_check(&subject, race_commits(schema, commit_count).await);
}

/// Each commit records how many rows it sees, in a statement that has no snapshot check of its own. An update of a
/// stale lock row would repeat a commit number, and a stale read after the check would repeat a row count.
async fn race_commits(schema: &ScratchSchema<'_>, commit_count: u32) -> Result<()> {
    let observations = schema.qualify_name("observations");
    let create_table = format!("CREATE TABLE {observations} (commit_number INTEGER, row_count INTEGER)");
    schema.checker.execute_statements([create_table]).await?;
    let open_table = |_| schema.create_loader("locked", APPEND_OPTIONS).map(|loader| loader.get_table().clone());
    let tables = (0..WORKER_COUNT).map(open_table).collect::<Result<Vec<_>>>()?;
    tables[0].get_cached_state().await?;
    let workers = (0..).zip(&tables).map(|(worker_index, table)| {
        commit_observations(table, &observations, (worker_index..commit_count).step_by(WORKER_COUNT as usize).count())
    });
    let results = join_all(workers).await;
    let guards = tables.iter().flat_map(|table| &table.snapshot_guard);
    let stale_count: u64 = guards.map(|guard| guard.get_stale_snapshot_count()).sum();
    schema.report_observation(format!("{stale_count} stale snapshots were detected and retried"));
    results.into_iter().collect::<Result<()>>()?;

    let sql = format!("SELECT COUNT(*), COUNT(DISTINCT commit_number), COUNT(DISTINCT row_count) FROM {observations}");
    let rows = schema.checker.query_rows(&sql).await?;
    let counts: Vec<u64> = rows.iter().flatten().map(Datum::parse_u64).collect::<Result<_, _>>()?;
    ensure_condition(
        counts == [u64::from(commit_count); 3],
        format!(
            "the rows, distinct commit numbers and distinct row counts are {counts:?}, and each must be \
             {commit_count}. If only the last differs, run ALTER ACCOUNT SET READ_CONSISTENCY_MODE = 'GLOBAL'"
        ),
    )
}

/// Runs `commit_count` transactions under the lock of `table`. Each inserts one row into `observations`.
async fn commit_observations(table: &Table, observations: &Ident, commit_count: usize) -> Result<()> {
    let commit_number = table.ledger.select_lock_column("commit_number");
    let insert = format!(
        "INSERT INTO {observations} SELECT {commit_number}, row_count \
         FROM (SELECT COUNT(*) AS row_count FROM {observations}) AS seen"
    );
    let plan = [table.ledger.acquire_lock(), [Statement::Sql(insert), Statement::Commit]].concat();
    for _ in 0..commit_count {
        table.execute_plan(&plan).await?;
    }
    Ok(())
}
