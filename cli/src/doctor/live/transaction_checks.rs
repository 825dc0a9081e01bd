//! Verifies the lock and DDL semantics of Snowflake that the commit depends on.

use std::time::Duration;

use snowchute_core::{Deadline, Error, ExecutionMode, Result};
use snowchute_warehouse::snowflake::Snowflake;
use snowchute_warehouse::{AssertionKind, Ident, Statement, Warehouse, WarehouseError};

use super::scratch_schema::ScratchSchema;
use crate::doctor::context::ensure_condition;
use crate::doctor::snowflake_checker::QUERY_TAG;

/// Keeps a transaction open while another request arrives.
const SLEEP_SQL: &str = "SELECT SYSTEM$WAIT(3)";
/// Much shorter than the five minutes for which an abandoned transaction would hold its lock.
const LOCK_RELEASE_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn check_transactions(schema: &ScratchSchema<'_>) {
    schema.report_check("each request has a new session", compare_sessions(schema).await);
    schema.report_check("session parameters apply, and a lock timeout is recognised", check_lock_timeout(schema).await);
    schema.report_check("a failed request rolls back and frees its lock immediately", check_lock_release(schema).await);
    schema.report_check("adding a column during a load loses no row", check_concurrent_add_column(schema).await);
    schema.report_check("dropping several columns drops all or none", check_atomic_drop(schema).await);
    schema.report_check("a request that passes its deadline does not commit", check_request_timeout(schema).await);
}

fn build_transaction(statements: &[&str]) -> Vec<Statement> {
    let body = statements.iter().map(|sql| Statement::Sql(sql.to_string()));
    [Statement::Begin].into_iter().chain(body).chain([Statement::Commit]).collect()
}

/// Creates a table with one row. Returns its identifier, and a statement that locks it.
async fn create_lockable_table(schema: &ScratchSchema<'_>, name: &str) -> Result<(Ident, String)> {
    let table = schema.qualify_name(name);
    schema.checker.execute_statements([format!("CREATE TABLE {table} AS SELECT CAST(0 AS INTEGER) AS n")]).await?;
    let lock_sql = format!("UPDATE {table} SET n = n + 1");
    Ok((table, lock_sql))
}

async fn wait_for_lock(schema: &ScratchSchema<'_>, lock_sql: String) -> Result<()> {
    let set_timeout = format!("ALTER SESSION SET LOCK_TIMEOUT = {}", LOCK_RELEASE_TIMEOUT.as_secs());
    Ok(schema.checker.execute_statements([set_timeout, lock_sql]).await?)
}

/// A new session sees every earlier commit and DDL statement.
async fn compare_sessions(schema: &ScratchSchema<'_>) -> Result<()> {
    let fetch_session_id = || schema.checker.query_rows("SELECT CURRENT_SESSION()");
    let is_new_session = fetch_session_id().await? != fetch_session_id().await?;
    ensure_condition(is_new_session, "two consecutive requests shared a session")
}

async fn check_lock_timeout(schema: &ScratchSchema<'_>) -> Result<()> {
    let (_, lock_sql) = create_lockable_table(schema, "contended").await?;
    let mut plan = build_transaction(&[&lock_sql, SLEEP_SQL]);
    plan.insert(0, Statement::Sql("ALTER SESSION SET LOCK_TIMEOUT = 0".to_owned()));
    match futures::join!(schema.checker.execute_plan(&plan), schema.checker.execute_plan(&plan)) {
        (Ok(()), Err(WarehouseError::LockTimeout(_))) | (Err(WarehouseError::LockTimeout(_)), Ok(())) => Ok(()),
        results => Err(Error::Retryable(format!("expected one commit and one lock timeout, and got {results:?}"))),
    }
}

async fn check_lock_release(schema: &ScratchSchema<'_>) -> Result<()> {
    let (table, lock_sql) = create_lockable_table(schema, "failed").await?;
    let failing_assertion =
        Statement::Assert { kind: AssertionKind::Ledger, row_source: table.to_string(), expected_count: 0 };
    let plan = [Statement::Begin, Statement::Sql(lock_sql.clone()), failing_assertion, Statement::Commit];
    let result = schema.checker.execute_plan(&plan).await;
    let is_recognised = matches!(result, Err(WarehouseError::Assertion(AssertionKind::Ledger)));
    ensure_condition(is_recognised, format!("expected an assertion error, and got {result:?}"))?;
    wait_for_lock(schema, lock_sql).await?;
    schema.verify_rows("failed", "n", &["1"]).await
}

async fn check_concurrent_add_column(schema: &ScratchSchema<'_>) -> Result<()> {
    let (table, _) = create_lockable_table(schema, "grown").await?;
    let [first_insert, second_insert] = [1, 2].map(|value| format!("INSERT INTO {table} (n) VALUES ({value})"));
    let add_column = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        schema.checker.execute_statements([format!("ALTER TABLE {table} ADD COLUMN added BOOLEAN")]).await
    };
    let plan = build_transaction(&[&first_insert, SLEEP_SQL, &second_insert]);
    let (insert_result, alter_result) = futures::join!(schema.checker.execute_plan(&plan), add_column);
    insert_result.and(alter_result)?;
    schema.verify_rows("grown", "n, added", &["0|", "1|", "2|"]).await
}

/// A widening depends on this to prevent a delayed process from dropping the wrong column.
async fn check_atomic_drop(schema: &ScratchSchema<'_>) -> Result<()> {
    let table = schema.qualify_name("fenced");
    schema.checker.execute_statements([format!("CREATE TABLE {table} AS SELECT 1 AS kept, 2 AS other")]).await?;
    for columns in ["kept, absent", "absent, kept"] {
        let result = schema.checker.execute_statements([format!("ALTER TABLE {table} DROP COLUMN {columns}")]).await;
        ensure_condition(result.is_err(), "dropping a nonexistent column did not fail")?;
    }
    schema.verify_rows("fenced", "kept, other", &["1|2"]).await
}

/// No exception handler runs on a timeout, so whether the lock is released is only reported.
async fn check_request_timeout(schema: &ScratchSchema<'_>) -> Result<()> {
    let (_, lock_sql) = create_lockable_table(schema, "expired").await?;
    let snowflake = Snowflake::new(schema.checker.config, schema.checker.context.project)?;
    let mode = ExecutionMode::Function { timeout: Duration::from_secs(2) };
    snowflake.extend_deadline(&Deadline::from_mode(mode, Default::default()));
    let result = snowflake.execute_plan(&build_transaction(&[&lock_sql, "SELECT SYSTEM$WAIT(30)"]), QUERY_TAG).await;
    ensure_condition(result.is_err(), "a transaction of 30 seconds committed despite a deadline of 2 seconds")?;
    schema.verify_rows("expired", "n", &["0"]).await?;
    let behavior = if wait_for_lock(schema, lock_sql).await.is_ok() { "releases" } else { "keeps" };
    schema.report_observation(format!("a request that times out {behavior} its lock"));
    Ok(())
}
