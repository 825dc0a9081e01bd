//! Runs real loads in each write mode.

use futures::future::join_all;
use snowchute_core::Result;

use super::scratch_schema::{APPEND_OPTIONS, MERGE_OPTIONS, ScratchSchema};

const ROUND_TRIP_JSON: &str = r#"{"id": 1, "naive": "2024-03-21T06:00:00.123456789",
 "zoned": "2024-03-21T06:00:00.5+05:30",
 "amount": 12345678901234567.89, "code": "00513", "words": "", "nested": {"a":null}}
{"id": 2, "naive": "1969-12-31T23:59:59.5", "zoned": null,
 "amount": -0.01, "code": "\\N", "words": null, "nested": null}
{"id": 3, "words": "it's"}
"#;

pub async fn check_loads(schema: &ScratchSchema<'_>) {
    schema.report_check("append loads each file", check_append(schema).await);
    schema.report_check("concurrent loads of one file load it once", check_duplicate_loads(schema).await);
    schema.report_check("replace keeps the newest file", check_replace(schema).await);
    schema.report_check("merge keeps the newest row of each key", check_merge(schema).await);
    schema.report_check("scd2 inserts a late snapshot into the history", check_history(schema).await);
    schema.report_check("columns widen and are added", check_widening(schema).await);
    schema.report_check("timestamps, decimals, empty text and JSON nulls round-trip", check_round_trip(schema).await);
}

/// Writes `files` in order, so that the last is the newest. Then loads the file at each index in `order`.
async fn load_files(
    schema: &ScratchSchema<'_>,
    table: &str,
    options: &str,
    files: &[&str],
    order: &[usize],
) -> Result<()> {
    let mut sources = Vec::new();
    for (index, text) in files.iter().enumerate() {
        sources.push(schema.checker.context.write_source(&format!("{table}-{index}.csv"), text).await?);
    }
    for &index in order {
        schema.load_source(table, options, &sources[index]).await?;
    }
    Ok(())
}

async fn check_append(schema: &ScratchSchema<'_>) -> Result<()> {
    load_files(schema, "appended", APPEND_OPTIONS, &["id\n1\n2\n", "id\n3\n"], &[0, 1, 0]).await?;
    schema.verify_rows("appended", "id", &["1", "2", "3"]).await
}

async fn check_duplicate_loads(schema: &ScratchSchema<'_>) -> Result<()> {
    let source = schema.checker.context.write_source("raced.csv", "id\n1\n2\n").await?;
    let results = join_all((0..4).map(|_| schema.load_source("raced", APPEND_OPTIONS, &source))).await;
    results.into_iter().collect::<Result<()>>()?;
    schema.verify_rows("raced", "id", &["1", "2"]).await
}

async fn check_replace(schema: &ScratchSchema<'_>) -> Result<()> {
    load_files(schema, "replaced", "mode = 'replace'", &["id\n1\n", "id\n2\n", "id\n3\n4\n"], &[0, 2, 1]).await?;
    schema.verify_rows("replaced", "id", &["3", "4"]).await
}

async fn check_merge(schema: &ScratchSchema<'_>) -> Result<()> {
    let files = ["id,age\n1,old\n2,old\n", "id,age\n2,late\n3,late\n", "id,age\n2,first\n2,new\n"];
    load_files(schema, "merged", MERGE_OPTIONS, &files, &[0, 2, 1]).await?;
    schema.verify_rows("merged", "id, age", &["1|old", "2|new", "3|late"]).await
}

async fn check_history(schema: &ScratchSchema<'_>) -> Result<()> {
    let options = "mode = 'scd2'\nkey = ['id']\norder_by = 'seen'\nsnapshot = true";
    let files =
        ["id,seen,v\n1,2024-03-01,a\n2,2024-03-01,x\n", "id,seen,v\n1,2024-03-03,a\n", "id,seen,v\n1,2024-03-02,b\n"];
    load_files(schema, "history", options, &files, &[0, 1, 2]).await?;
    let expected_rows =
        ["1|2024-03-01|2024-03-02", "2|2024-03-01|2024-03-02", "3|2024-03-02|2024-03-03", "4|2024-03-03|"];
    schema
        .verify_rows("history", "ROW_NUMBER() OVER (ORDER BY _valid_from, id), _valid_from, _valid_to", &expected_rows)
        .await
}

async fn check_widening(schema: &ScratchSchema<'_>) -> Result<()> {
    let files = ["id,amount,seen\n1,7,2024-03-21\n", "id,amount,seen,added\n2,0.125,2024-03-21T06:00:00,x\n"];
    load_files(schema, "widened", APPEND_OPTIONS, &files, &[0, 1]).await?;
    let expected_rows = ["1|7|2024-03-21T00:00:00|", "2|0.125|2024-03-21T06:00:00|x"];
    schema.verify_rows("widened", "id, amount, seen, added", &expected_rows).await
}

async fn check_round_trip(schema: &ScratchSchema<'_>) -> Result<()> {
    schema.load_text("kept", APPEND_OPTIONS, ".json", ROUND_TRIP_JSON).await?;
    let columns = "id, naive, zoned, amount, code, COALESCE(words, 'null'), TO_JSON(nested)";
    let expected_rows = [
        r#"1|2024-03-21T06:00:00.123456789|2024-03-21T06:00:00.5+05:30|12345678901234567.89|00513||{"a":null}"#,
        r"2|1969-12-31T23:59:59.5||-0.01|\N|null|",
        "3|||||it's|",
    ];
    schema.verify_rows("kept", columns, &expected_rows).await
}
