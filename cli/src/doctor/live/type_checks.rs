//! Loads a file with every column type, large enough for each compression codec, by a transaction and by a pipe.

use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use snowchute_core::{Error, Result, hash_parts};
use snowchute_warehouse::snowflake::{DIALECT, build_copy_into, create_file_format, create_pipe, format_stage_path};
use snowchute_warehouse::{
    IngestStatus, PipeApi, RECENT_HISTORY_WINDOW, TableKind, Warehouse, join_with, join_with_commas,
};

use super::scratch_schema::ScratchSchema;
use crate::doctor::context::{build_pipeline, ensure_condition};
use crate::doctor::snowflake_checker::format_unquoted;

const ROW_COUNT: usize = 600;
const PIPE_TIMEOUT: Duration = Duration::from_secs(300);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(10);

/// Each column's name, its type, and the values that it cycles through, in the format that a query returns.
const COLUMNS: [(&str, &str, &[&str]); 11] = [
    ("flag", "boolean", &["true", "false", ""]),
    ("quantity", "integer", &["-9223372036854775808", "9223372036854775807", "0"]),
    ("price", "decimal(9,2)", &["-9999999.99", "0.01", ""]),
    ("amount", "decimal(38,9)", &["12345678901234567890123456789.123456789", "-0.000000001"]),
    ("day", "date", &["1969-12-31", "9999-12-31", "2024-02-29"]),
    ("clock", "time", &["00:00:00.000000001", "23:59:59.999999999", ""]),
    ("naive", "timestamp", &["1969-12-31T23:59:59.5", "2024-03-21T06:00:00.123456789"]),
    ("zoned", "timestamp_tz", &["2024-03-21T06:00:00.123456789+00:00", "1969-12-31T23:59:59.5+00:00", ""]),
    ("label", "text", &["größe 価格 🙂", r"\N", "it's $$"]),
    ("nested", "json", &["[12345678901234567.89]", r#"{"a":null}"#]),
    ("ratio", "float", &["0.08072205302271099", "1.7976931348623157e308", "NaN", "inf", "-inf"]),
];

pub async fn check_types(schema: &ScratchSchema<'_>) {
    schema.report_check("every type and compression codec loads unchanged", load_by_transaction(schema).await);
    match schema.checker.config.token {
        _ if schema.checker.context.project.config.uses_internal_stage() => {
            schema.report_observation("no pipe was tested, since Snowpipe requires a work bucket")
        }
        Some(_) => schema.report_observation("no pipe was tested, since Snowpipe accepts no access token"),
        None => schema.report_check("a pipe loads the same values, and reports the file", load_by_pipe(schema).await),
    }
}

/// Returns the values of row `id`: the id, those of [`COLUMNS`], the ratio as a string, and a long string.
fn build_row(id: usize) -> Vec<String> {
    let mut row = vec![id.to_string()];
    row.extend(COLUMNS.iter().map(|(_, _, values)| values[id % values.len()].to_owned()));
    row.extend(row.last().cloned());
    // The writer selects Snappy for long values with some repetition.
    row.push(hash_parts(&[&id.to_string()]).repeat(8)[..32].repeat(2) + &" lorem ipsum dolor sit amet".repeat(6));
    row
}

fn build_csv() -> String {
    let header =
        join_with(",", ["id"].into_iter().chain(COLUMNS.map(|(name, ..)| name)).chain(["ratio_text", "essay"]));
    let quote_field =
        |value: String| if value.contains('"') { format!("\"{}\"", value.replace('"', "\"\"")) } else { value };
    let lines = (0..ROW_COUNT).map(|id| join_with(",", build_row(id).into_iter().map(quote_field)));
    join_with("\n", [header].into_iter().chain(lines)) + "\n"
}

/// Returns the pipeline options, in TOML, that declare the type of each column.
fn format_options() -> String {
    let types = COLUMNS.iter().map(|&(name, column_type, _)| (name, column_type)).chain([("ratio_text", "text")]);
    join_with("\n", types.map(|(name, column_type)| format!("columns.{name} = '{column_type}'")))
}

async fn load_by_transaction(schema: &ScratchSchema<'_>) -> Result<()> {
    schema.load_text("typed", &format_options(), ".csv", &build_csv()).await?;
    verify_typed_rows(schema, "typed").await
}

/// The pipe and its file format are in the scratch schema, and are dropped with it.
async fn load_by_pipe(schema: &ScratchSchema<'_>) -> Result<()> {
    let (context, snowflake) = (schema.checker.context, &schema.checker.snowflake);
    let staged = context.stage_source(&build_pipeline(&format_options())?, "piped.csv", &build_csv()).await?;
    let columns: Vec<_> = staged.summary.columns.iter().map(|staged| DIALECT.to_sql_column(&staged.column)).collect();
    let [table, pipe, file_format] = ["piped", "pipe", "file_format"].map(|name| schema.qualify_name(name));
    let copy = build_copy_into(&table, &columns, None, &format_stage_path(snowflake.get_namespace(), &context.prefix));
    let plan = [
        DIALECT.build_create_table(TableKind::Permanent, &table, &columns),
        create_file_format(&file_format),
        create_pipe(&pipe, "", &copy, &file_format),
    ];
    schema.checker.execute_plan(&plan).await?;

    let (snowpipe, pipe, submitted_at) =
        (snowflake.get_snowpipe(), format_unquoted(&pipe), context.project.clock.get_time());
    let paths: Vec<String> = staged.rows.files.iter().map(|file| file.key[context.prefix.len()..].to_owned()).collect();
    snowpipe.submit_files(&pipe, &paths).await?;
    let started_at = Instant::now();
    while !has_loaded_files(snowpipe, &pipe, &paths, submitted_at).await? {
        let message = format!("insertReport did not list the file in {} s", PIPE_TIMEOUT.as_secs());
        ensure_condition(started_at.elapsed() < PIPE_TIMEOUT, message)?;
        tokio::time::sleep((started_at.elapsed() / 2).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
    }
    verify_typed_rows(schema, "piped").await?;
    let scan_start = submitted_at - RECENT_HISTORY_WINDOW - TimeDelta::minutes(1);
    let is_in_scan = has_loaded_files(snowpipe, &pipe, &paths, scan_start).await?;
    ensure_condition(is_in_scan, "loadHistoryScan does not list the file that insertReport listed")
}

/// Returns whether the history of `pipe` since `since` has all of `paths` as loaded. Fails if it has a failed file.
async fn has_loaded_files(snowpipe: &dyn PipeApi, pipe: &str, paths: &[String], since: DateTime<Utc>) -> Result<bool> {
    let history = snowpipe.fetch_history(pipe, since).await?;
    for (_, status) in &history {
        if let IngestStatus::Failed(cause) = status {
            return Err(Error::Retryable(format!("Snowpipe could not load the file: {cause}")));
        }
    }
    Ok(paths.iter().all(|path| history.contains(&(path.clone(), IngestStatus::Loaded))))
}

async fn verify_typed_rows(schema: &ScratchSchema<'_>, table: &str) -> Result<()> {
    // Floats are compared in Snowflake, so that the result's formatting cannot hide or cause a difference.
    let build_expression = |&(name, column_type, _): &(&str, &str, _)| match column_type {
        "json" => format!("TO_JSON({name})"),
        "float" => format!("CASE WHEN {name} = CAST(ratio_text AS FLOAT) THEN ratio_text ELSE 'another value' END"),
        _ => DIALECT.quote_identifier(name).to_string(),
    };
    let columns = format!("id, {}, ratio_text, essay", join_with_commas(COLUMNS.iter().map(build_expression)));
    let expected_rows: Vec<String> = (0..ROW_COUNT).map(|id| build_row(id).join("|")).collect();
    schema.verify_rows(table, &columns, &expected_rows.iter().map(String::as_str).collect::<Vec<_>>()).await
}
