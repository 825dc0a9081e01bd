//! Compares the final state of a simulated table with the scenario's model.

use std::fmt::Debug;

use futures::TryStreamExt;
use snowchute_load::{LedgerEntry, Loader};
use snowchute_warehouse::{Datum, Warehouse};

use crate::file::{File, count_items};
use crate::observed_model::{Rules, TableRow};
use crate::scenario::{PipelineVariant, Scenario};

/// Returns a description of the first mismatch in the rows, the ledger's counts, the rejected rows or the hook's rows.
pub async fn compare_with_model(scenario: &Scenario, loader: &Loader, table: &str) -> Result<(), String> {
    let warehouse = &**loader.get_warehouse();
    let entries = loader.get_pipeline_loaders()[0].list_entries().await.unwrap();
    let comparison = match scenario.variant.get_rules() {
        Some(rules) => compare_observed_rows(rules, &scenario.list_distinct_versions(), warehouse, table).await,
        None => compare_rows(scenario, warehouse, table).await,
    };
    comparison.map_err(|mismatch| format!("{mismatch}\n{entries:?}"))?;
    compare_children(scenario, warehouse, table).await?;
    if let Some(entry) = entries.iter().find(|entry| !has_consistent_counts(entry)) {
        return Err(format!("`rows_read` is not the sum of the other counts: {entry:?}"));
    }

    let files = scenario.list_final_files();
    let list_source_names = |predicate: fn(&File) -> bool| {
        files.iter().filter(|file| predicate(file)).map(|file| file.get_source_name().to_owned()).collect::<Vec<_>>()
    };
    let rejected_names = query_names(warehouse, &format!("SELECT _source FROM {table}_rejects ORDER BY 1")).await;
    if scenario.variant.is_append() && rejected_names != list_source_names(|file| file.has_invalid_row) {
        return Err(format!("the rejected rows differ: {rejected_names:?}"));
    }
    let audited_names = query_names(warehouse, &format!("SELECT name FROM {table}_audit ORDER BY 1")).await;
    if scenario.variant == PipelineVariant::AppendWithHooks && audited_names != list_source_names(|_| true) {
        return Err(format!("the hook did not run once for each load: {audited_names:?}"));
    }
    Ok(())
}

async fn compare_rows(scenario: &Scenario, warehouse: &dyn Warehouse, table: &str) -> Result<(), String> {
    let decode_row = |[id, amount, detail]: [String; 3]| (id.parse().unwrap_or(0), amount, detail);
    let actual = query_cells(warehouse, table, ["id", "amount", "detail"]).await?.into_iter().map(decode_row);
    let rows = scenario.compute_expected_rows();
    let expected = rows.iter().map(|row| (row.id, row.amount.clone(), row.detail.clone().unwrap_or_default()));
    compare_sorted(actual.collect(), expected.collect())
}

/// Compares the table with the rows that `sources` imply.
pub async fn compare_observed_rows(
    rules: Rules,
    sources: &[&File],
    warehouse: &dyn Warehouse,
    table: &str,
) -> Result<(), String> {
    let columns = ["k", "_source", "step", "amount", "detail", "_deleted", "_valid_from", "_valid_to"];
    let decode_row = |[key, source, step, amount, detail, deleted, valid_from, valid_to]: [String; 8]| {
        let is_deleted = matches!(deleted.as_str(), "true" | "1");
        TableRow { key, source, step, amount, detail, is_deleted, valid_from, valid_to }
    };
    let actual = query_cells(warehouse, table, columns).await?.into_iter().map(decode_row);
    compare_sorted(actual.collect(), rules.compute_rows(sources))
}

/// Compares the child table, if `scenario` has one, with the items that the file gave each row of `table`.
pub async fn compare_children(scenario: &Scenario, warehouse: &dyn Warehouse, table: &str) -> Result<(), String> {
    if !scenario.has_child_table() {
        return Ok(());
    }
    let has_key = scenario.build_pipeline_config(table).contains("key = ['k']");
    let (key, parent_key) = if has_key { ("k", "parent_k") } else { ("id", "parent_id") };
    let mut expected = Vec::new();
    for [load_id, row, key, amount] in query_cells(warehouse, table, ["_load_id", "_source_row", key, "amount"]).await?
    {
        let build_child = |index: usize| [&load_id, &row, &key, &index.to_string(), &amount].map(String::clone);
        expected.extend((0..count_items(&amount)).map(build_child));
    }
    expected.sort();
    let columns = ["_load_id", "_source_row", parent_key, "_index", "cost"];
    let actual = query_cells(warehouse, &format!("{table}_items"), columns).await?;
    compare_sorted(actual, expected).map_err(|mismatch| format!("in the child table, {mismatch}"))
}

fn compare_sorted<T: Ord + Debug>(mut actual: Vec<T>, expected: Vec<T>) -> Result<(), String> {
    actual.sort();
    if actual == expected {
        Ok(())
    } else {
        Err(format!("the rows differ:\n  actual {actual:?}\nexpected {expected:?}"))
    }
}

/// Returns the text of `columns` in each row of `table`. A null or a missing column is an empty string.
async fn query_cells<const N: usize>(
    warehouse: &dyn Warehouse,
    table: &str,
    columns: [&str; N],
) -> Result<Vec<[String; N]>, String> {
    let sql = format!("SELECT * FROM {table}");
    let pages: Vec<_> = warehouse.stream_query(&sql, "test").try_collect().await.map_err(|error| error.to_string())?;
    let format_cell = |row: &[Datum], name: &str| {
        let column_index = pages[0].columns.iter().position(|column| column.eq_ignore_ascii_case(name));
        match column_index.map_or(&Datum::Null, |index| &row[index]) {
            Datum::Text(text) if !name.starts_with('_') => format!("unexpected text: {text}"),
            value => value.as_str().split_whitespace().collect(),
        }
    };
    Ok(pages.iter().flat_map(|page| &page.rows).map(|row| columns.map(|name| format_cell(row, name))).collect())
}

fn has_consistent_counts(entry: &LedgerEntry) -> bool {
    entry.rows_read == entry.rows_loaded + entry.rows_rejected + entry.rows_superseded + entry.rows_skipped
}

/// Returns the first column of `sql`, or no values if its table does not exist.
async fn query_names(warehouse: &dyn Warehouse, sql: &str) -> Vec<String> {
    let rows = warehouse.query_rows(sql, "test").await.unwrap_or_default();
    rows.iter().map(|row| row[0].as_str().to_owned()).collect()
}
