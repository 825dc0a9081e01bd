//! Runs all live checks, after reporting the account's version and parameters.

use snowchute_core::Result;

use super::concurrency_checks::check_concurrent_commits;
use super::load_checks::check_loads;
use super::scratch_schema::ScratchSchema;
use super::table_checks::check_tables;
use super::transaction_checks::check_transactions;
use super::type_checks::check_types;
use crate::doctor::snowflake_checker::SnowflakeChecker;

/// The parameters that a bug report needs.
const REPORTED_ACCOUNT_PARAMETERS: [&str; 2] = ["READ_CONSISTENCY_MODE", "DEFAULT_DDL_COLLATION"];
const REPORTED_SESSION_PARAMETERS: [&str; 2] = ["QUOTED_IDENTIFIERS_IGNORE_CASE", "TIMESTAMP_INPUT_FORMAT"];

/// `commit_count` is the number of transactions that compete for one lock.
pub async fn run_live_checks(checker: &SnowflakeChecker<'_>, commit_count: u32) -> Result<()> {
    let Some(schema) = ScratchSchema::create_schema(checker).await? else { return Ok(()) };
    report_environment(&schema).await;
    check_loads(&schema).await;
    check_types(&schema).await;
    check_tables(&schema).await;
    check_concurrent_commits(&schema, commit_count).await;
    check_transactions(&schema).await;
    schema.drop_schema().await;
    Ok(())
}

async fn report_environment(schema: &ScratchSchema<'_>) {
    schema.report_observation("from this line on, the output has no secret or account name, for a bug report");
    let rows = schema.checker.query_rows("SELECT CURRENT_VERSION()").await.unwrap_or_default();
    let server_version = rows.first().map_or("unknown", |row| row[0].as_str());
    schema.report_observation(format!("snowchute {}, Snowflake {server_version}", env!("CARGO_PKG_VERSION")));
    let report_parameter = |name: &str, result: snowchute_warehouse::Result<String>| match result {
        Ok(value) => schema.report_observation(format!("{name} is '{value}'")),
        Err(error) => schema.report_observation(format!("{name} cannot be read: {error}")),
    };
    for name in REPORTED_ACCOUNT_PARAMETERS {
        report_parameter(name, schema.checker.snowflake.fetch_account_parameter(name).await);
    }
    for name in REPORTED_SESSION_PARAMETERS {
        report_parameter(name, schema.checker.snowflake.fetch_session_parameter(name).await);
    }
}
