//! Loads into tables that have a user's column attributes, clustering key, views and policies.

use snowchute_core::Result;

use super::scratch_schema::{APPEND_OPTIONS, MERGE_OPTIONS, ScratchSchema};
use crate::doctor::context::ensure_condition;

pub async fn check_tables(schema: &ScratchSchema<'_>) {
    schema.report_check("keys that differ only in letter case stay distinct", merge_cased_keys(schema).await);
    schema.report_check("a header that is a reserved word loads", load_reserved_header(schema).await);
    schema.report_check("a TIMESTAMP_LTZ column loads", load_local_timestamp(schema).await);
    schema.report_check("a clustering key is detected before a widening", widen_clustered_column(schema).await);
    schema.report_check("a widened column keeps NOT NULL", widen_column_with_view(schema).await);
    check_row_access_policy(schema).await;
}

async fn merge_cased_keys(schema: &ScratchSchema<'_>) -> Result<()> {
    schema.load_text("cased", MERGE_OPTIONS, "-0.csv", "n,id\n1,a\n2,A\n").await?;
    schema.verify_rows("cased", "n, id", &["1|a", "2|A"]).await
}

async fn load_reserved_header(schema: &ScratchSchema<'_>) -> Result<()> {
    schema.load_text("reserved", APPEND_OPTIONS, "-0.csv", "current_date,select\n1,2\n").await?;
    schema.verify_rows("reserved", "current_date_, \"SELECT\"", &["1|2"]).await
}

async fn load_local_timestamp(schema: &ScratchSchema<'_>) -> Result<()> {
    let table = schema.qualify_name("local");
    schema.checker.execute_statements([format!("CREATE TABLE {table} (id TIMESTAMP_LTZ)")]).await?;
    schema.load_text("local", MERGE_OPTIONS, "-0.csv", "id\n2024-03-21T06:00:00+05:30\n").await?;
    schema.verify_rows("local", "id", &["2024-03-21T00:30:00+00:00"]).await
}

async fn widen_clustered_column(schema: &ScratchSchema<'_>) -> Result<()> {
    let table = schema.qualify_name("clustered");
    schema.load_text("clustered", APPEND_OPTIONS, "-0.csv", "n\n1\n").await?;
    schema.checker.execute_statements([format!("ALTER TABLE {table} CLUSTER BY (N)")]).await?;
    let result = schema.load_text("clustered", APPEND_OPTIONS, "-1.csv", "n\n1.5\n").await;
    expect_error(result, "belongs to the clustering key")
}

async fn widen_column_with_view(schema: &ScratchSchema<'_>) -> Result<()> {
    let (table, view) = (schema.qualify_name("viewed"), schema.qualify_name("star_view"));
    schema.load_text("viewed", APPEND_OPTIONS, "-0.csv", "n,other\n1,x\n").await?;
    let statements = [
        format!("ALTER TABLE {table} ALTER COLUMN N SET NOT NULL"),
        format!("CREATE VIEW {view} AS SELECT * FROM {table}"),
    ];
    schema.checker.execute_statements(statements).await?;
    schema.load_text("viewed", APPEND_OPTIONS, "-1.csv", "n,other\n1.5,y\n").await?;
    let expected_rows = ["1|x", "1.5|y"];
    schema.verify_rows("viewed", "n, other", &expected_rows).await?;
    schema.report_observation(match schema.verify_rows("star_view", "n, other", &expected_rows).await {
        Ok(()) => "a SELECT * view is unaffected by a widening".to_owned(),
        Err(error) => format!("a SELECT * view must be created again after a widening: {error}"),
    });
    let result = schema.checker.execute_statements([format!("INSERT INTO {table} (N) VALUES (NULL)")]).await;
    expect_error(result, "non-nullable")
}

async fn check_row_access_policy(schema: &ScratchSchema<'_>) {
    if schema.checker.config.policy_exempt {
        return schema.report_observation("no policy was tested, since `policy_exempt` is set");
    }
    let (table, policy) = (schema.qualify_name("protected"), schema.qualify_name("hide_all"));
    let statements = [
        format!("CREATE TABLE {table} (id INTEGER)"),
        format!("CREATE ROW ACCESS POLICY {policy} AS (id INTEGER) RETURNS BOOLEAN -> FALSE"),
        format!("ALTER TABLE {table} ADD ROW ACCESS POLICY {policy} ON (id)"),
    ];
    // Policies need Enterprise Edition.
    if let Err(error) = schema.checker.execute_statements(statements).await {
        return schema.report_observation(format!("no policy was tested, since none could be created: {error}"));
    }
    let result = schema.load_text("protected", MERGE_OPTIONS, "-0.csv", "id\n1\n").await;
    schema.report_check("a row access policy stops a merge", expect_error(result, "policy_exempt"));
}

/// Fails unless `result` is an error whose message contains `phrase`.
fn expect_error(result: Result<(), impl ToString>, phrase: &str) -> Result<()> {
    let message = result.map_or_else(|error| error.to_string(), |()| "no error".to_owned());
    ensure_condition(message.contains(phrase), format!("expected an error with `{phrase}`, and got: {message}"))
}
