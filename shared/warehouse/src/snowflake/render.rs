//! Renders a plan as the statements of one SQL API request.

use snowchute_model::column_names;

use super::copy::{PARQUET_FORMAT, build_copy_into};
use super::results::format_assertion_marker;
use super::syntax::{qualify_stage, quote_literal};
use crate::dialect::Namespace;
use crate::quote::{LiteralList, join_with_commas};
use crate::statement::{AssertionKind, CopyStatement, Statement};

const MAX_FILES_PER_COPY: usize = 1_000;
/// Longer than the 5 minutes after which Snowflake aborts an idle transaction that blocks another.
const LOCK_TIMEOUT_SECS: u32 = 360;
const BEGIN: &str = "BEGIN TRANSACTION";
const COMMIT: &str = "COMMIT";

/// Returns the SQL statements of `plan`. Its `COPY` statements read from `stage`.
pub fn render_plan(plan: &[Statement], stage: &str) -> Vec<String> {
    let mut sql = Vec::new();
    // The snapshot check of the open transaction, which each later assertion repeats in its own statement.
    let mut snapshot_check = None;
    for (index, statement) in plan.iter().enumerate() {
        match statement {
            Statement::Sql(text) => sql.push(text.clone()),
            Statement::Begin => sql.push(BEGIN.to_owned()),
            Statement::Commit => {
                snapshot_check = None;
                sql.push(COMMIT.to_owned())
            }
            Statement::Assert { kind, row_source, expected_count } => {
                let assertion = Assertion { kind: *kind, row_source, expected_count: *expected_count };
                if *kind != AssertionKind::Snapshot {
                    sql.push(render_assertions(snapshot_check.into_iter().chain([assertion])));
                    continue;
                }
                snapshot_check = Some(assertion);
                if !matches!(plan.get(index + 1), Some(Statement::Assert { .. })) {
                    sql.push(render_assertions([assertion]));
                }
            }
            Statement::Copy(copy) => sql.extend(render_copy(copy, stage)),
            Statement::DropColumns { table, columns } => {
                sql.push(format!("ALTER TABLE {table} DROP COLUMN {}", join_with_commas(columns)))
            }
            Statement::CreateIndex { .. } => {}
        }
    }
    sql
}

/// Returns the statements of a request: an `ALTER SESSION` with the parameters that plans depend on, then `plan`.
///
/// A failed request would leave its transaction open, with the lock. So the transaction runs in a Snowflake Scripting
/// block whose exception handler rolls back.
pub fn render_request(namespace: &Namespace, plan: &[Statement]) -> Vec<String> {
    let mut request = vec![format!(
        "ALTER SESSION SET TRANSACTION_ABORT_ON_ERROR = TRUE, LOCK_TIMEOUT = {LOCK_TIMEOUT_SECS}, \
         QUOTED_IDENTIFIERS_IGNORE_CASE = FALSE, DATE_INPUT_FORMAT = 'AUTO', TIME_INPUT_FORMAT = 'AUTO', \
         TIMESTAMP_INPUT_FORMAT = 'AUTO'"
    )];
    let mut statements = render_plan(plan, qualify_stage(namespace).as_sql()).into_iter();
    while let Some(statement) = statements.next() {
        if statement != BEGIN {
            request.push(statement);
            continue;
        }
        let mut block = format!("BEGIN\n{BEGIN};\n");
        for statement in statements.by_ref() {
            block.extend([&statement, ";\n"]);
            if statement == COMMIT {
                break;
            }
        }
        block += "EXCEPTION WHEN OTHER THEN\nROLLBACK;\nRAISE;\nEND;";
        // Dollar quoting would end at a `$$` in a file name.
        request.push(format!("EXECUTE IMMEDIATE {}", quote_literal(&block)));
    }
    request
}

fn render_copy(statement: &CopyStatement, stage: &str) -> Vec<String> {
    let CopyStatement { table, columns, extra_column, files, row_count } = statement;
    let copy_into = build_copy_into(table, columns, extra_column.as_ref(), stage);
    let copies = files.chunks(MAX_FILES_PER_COPY).map(|files| {
        let keys: LiteralList = files.iter().map(|file| quote_literal(&file.key)).collect();
        format!("{copy_into} FILES = ({keys}) FILE_FORMAT = ({PARQUET_FORMAT}) ON_ERROR = ABORT_STATEMENT")
    });
    // A field that the projection fails to find loads as null, which an unfiltered row count would not detect.
    let copied_rows = match columns.iter().find(|column| column.name == column_names::LOAD_ID) {
        Some(load_id) => format!("{table} WHERE {} IS NOT NULL", load_id.quoted),
        None => table.to_string(),
    };
    let assertion = Assertion { kind: AssertionKind::RowCount, row_source: &copied_rows, expected_count: *row_count };
    copies.chain(extra_column.is_none().then(|| render_assertions([assertion]))).collect()
}

#[derive(Clone, Copy)]
struct Assertion<'a> {
    kind: AssertionKind,
    row_source: &'a str,
    expected_count: u64,
}

/// Returns one statement, which reads one snapshot and fails on the first false assertion. The message includes the
/// count so that Snowflake cannot constant-fold the failing cast.
fn render_assertions<'a>(assertions: impl IntoIterator<Item = Assertion<'a>>) -> String {
    let (mut cases, mut counts) = (String::new(), Vec::new());
    for (index, Assertion { kind, row_source, expected_count }) in assertions.into_iter().enumerate() {
        let marker = quote_literal(&format_assertion_marker(kind));
        cases += &format!("WHEN count_{index} <> {expected_count} THEN {marker} || count_{index} ");
        counts.push(format!("(SELECT COUNT(*) AS count_{index} FROM {row_source}) AS check_{index}"));
    }
    format!("SELECT CAST(CASE {cases}ELSE '0' END AS INTEGER) FROM {}", counts.join(" CROSS JOIN "))
}
