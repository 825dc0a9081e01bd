use std::sync::Arc;

use async_trait::async_trait;
use chrono::DateTime;
use futures::stream::BoxStream;
use regex_lite::Regex;
use serde_json::json;
use snowchute_config::{Config, Pipeline};
use snowchute_convert::{ConversionSummary, ConvertedColumn};
use snowchute_model::{Column, ColumnType, FieldOrigin, SourceField, column_names};
use snowchute_warehouse::{
    AssertionKind, CatalogColumn, Dialect, Ident, Namespace, PipeApi, Result, ResultPage, StagedFile, Statement,
    TableDefinition, Warehouse, snowflake, sqlite,
};

use super::CommitPlanner;
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::schema::{TableSchema, TableState};
use crate::staged_load::{StagedLoad, StagedRelation};
use crate::table::Table;
use crate::write_mode::build_decider;

const APPEND: &str = "files = '*.csv'";
const REPLACE_TABLE: &str = "files = '*.csv'\nmode = 'replace'";
const REPLACE_BY_DATA_KEY: &str = "files = '*.csv'\nmode = 'replace'\nkey = ['region']";
const REPLACE_BY_PATH_KEY: &str = "files = '{region}/*.csv'\nmode = 'replace'\nkey = ['region']\nallow_empty = true";
const MERGE: &str = "files = '*.csv'\nmode = 'merge'\nkey = ['id']\norder_by = 'updated_at'";
const APPEND_FETCH: &str = "schedule = '0 * * * *'\nfetch.url = 'https://example.com/orders?since={cursor}'\n\
    fetch.incremental = { field = 'updated_at', start = '2024-01-01T00:00:00Z' }";
const REPLACE_FETCH: &str = "schedule = '0 * * * *'\nfetch.url = 'https://example.com/{region}'\n\
    fetch.for_each.region = ['eu', 'us']\nmode = 'replace'\nkey = ['region']\nallow_empty = true";

/// Provides a dialect and names. Planning sends no request, so every other method panics.
struct OfflineWarehouse {
    dialect: &'static dyn Dialect,
    namespace: Namespace,
}

#[async_trait]
impl Warehouse for OfflineWarehouse {
    fn get_dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    fn get_namespace(&self) -> &Namespace {
        &self.namespace
    }

    fn get_identity(&self) -> String {
        "offline".to_owned()
    }

    fn is_policy_exempt(&self) -> bool {
        true
    }

    fn get_pipe_api(&self) -> Option<&dyn PipeApi> {
        None
    }

    async fn execute_plan(&self, _: &[Statement], _: &str) -> Result<()> {
        panic!("planning must not execute statements")
    }

    fn stream_query<'a>(&'a self, sql: &'a str, _: &'a str) -> BoxStream<'a, Result<ResultPage>> {
        panic!("planning must not run the query {sql}")
    }

    async fn describe_table(&self, table: &Ident, _: &str) -> Result<Option<Vec<CatalogColumn>>> {
        panic!("planning must not describe {table}")
    }

    async fn fetch_table_definition(&self, table: &Ident, _: &str) -> Result<TableDefinition> {
        panic!("planning must not fetch the definition of {table}")
    }

    async fn verify_session_parameters(&self) -> Result<()> {
        panic!("planning must not open a session")
    }
}

fn build_columns() -> Vec<Column> {
    let timestamp = ColumnType::TimestampTz(ColumnType::NANOS);
    let build_column = |(name, column_type): (&str, _)| Column {
        name: name.to_owned(),
        source_field: Some(SourceField::new(FieldOrigin::Record, name)),
        column_type: Some(column_type),
        ..Column::default()
    };
    [("id", ColumnType::Integer), ("region", ColumnType::TEXT), ("updated_at", timestamp)].map(build_column).into()
}

fn build_relation(key: &str, row_count: u64) -> StagedRelation {
    let file = StagedFile { key: format!("staging/{key}.parquet"), size: 100 };
    StagedRelation { files: Vec::from_iter((row_count > 0).then_some(file)), row_count }
}

fn build_load(source_name: &str, row_count: u64) -> StagedLoad {
    let entry = LedgerEntry {
        load_id: format!("load-{source_name}"),
        source_id: format!("id-{source_name}"),
        source_name: source_name.to_owned(),
        source_time: DateTime::from_timestamp(1_700_000_000, 0).unwrap(),
        rows_read: row_count,
        rows_loaded: row_count,
        ..LedgerEntry::default()
    };
    let stage_column = |column| ConvertedColumn { column, has_values: true, text_reason: None };
    let columns = build_columns().into_iter().map(stage_column).collect();
    StagedLoad {
        child_base_columns: Vec::new(),
        child_rows: Vec::new(),
        entry,
        summary: ConversionSummary { columns, rows_read: row_count, ..ConversionSummary::default() },
        base_columns: build_columns(),
        captures: Vec::new(),
        raw_captures: Vec::new(),
        rows: build_relation(source_name, row_count),
        rejects: StagedRelation::default(),
        request_keys: StagedRelation::default(),
        truncated_hash: None,
    }
}

fn with_region(region: &str, raw_region: &str, load: StagedLoad) -> StagedLoad {
    let [captures, raw_captures] = [region, raw_region].map(|value| vec![("region".to_owned(), value.to_owned())]);
    StagedLoad { captures, raw_captures, ..load }
}

/// A pipeline, and a table that already has the columns of its loads.
struct Fixture {
    pipeline: Pipeline,
    table: Table,
    state: TableState,
}

impl Fixture {
    fn new(options: &str, dialect: &'static dyn Dialect) -> Self {
        let toml = format!("[pipelines.orders]\ntable = 'orders'\n{options}");
        let mut config = Config::parse_toml(&toml, "the test", ".".as_ref(), None).unwrap();
        let snowflake = json!({ "account": "example", "database": "db", "schema": "raw", "warehouse": "loading" });
        config.snowflake = Some(serde_json::from_value(snowflake).unwrap());
        let pipeline = config.pipelines["orders"].clone();
        let [database, internal_schema, stage] = ["db", "snowchute", "work"].map(str::to_owned);
        let warehouse: Arc<dyn Warehouse> =
            Arc::new(OfflineWarehouse { dialect, namespace: Namespace { database, internal_schema, stage } });
        let metadata = column_names::METADATA.map(str::to_owned).into();
        let schema = TableSchema { columns: build_columns(), metadata, ..TableSchema::default() };
        let state = TableState { epoch: 3, schema, exists: true, is_recorded: true };
        Self { table: Table::new(&warehouse, &config, &pipeline).unwrap(), pipeline, state }
    }

    fn build_plan(&self, loads: &[StagedLoad], replaced: &[LedgerEntry]) -> Vec<Statement> {
        let Self { pipeline, table, state } = self;
        let filter = build_decider(pipeline).build_filter(loads.iter().map(|load| &load.entry));
        let (loads, ledger_entries) = (loads.iter().collect(), replaced);
        let (replaced, skipped) = (replaced.to_vec(), Vec::new());
        CommitPlanner { table, pipeline, state, loads, replaced, skipped, filter, ledger_entries }.build_plan()
    }

    /// Returns the SQL of `plan`, without the random suffixes of temporary tables.
    fn render_plan(&self, plan: &[Statement]) -> String {
        let sql = self.table.dialect.render_plan(self.table.warehouse.get_namespace(), plan).join(";\n\n");
        Regex::new("_[0-9A-F]{16}").unwrap().replace_all(&sql, "").into_owned()
    }
}

/// Compares the plan for `loads` with the snapshot `name` in each dialect, and checks the commit protocol.
fn assert_plan_snapshots(name: &str, options: &str, loads: &[StagedLoad], replaced: &[LedgerEntry]) {
    for (dialect_name, dialect) in [("snowflake", snowflake::DIALECT), ("sqlite", sqlite::DIALECT)] {
        let fixture = Fixture::new(options, dialect);
        let plan = fixture.build_plan(loads, replaced);
        assert_follows_commit_protocol(&fixture.table, &plan);
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(format!("{name}_{dialect_name}"), fixture.render_plan(&plan));
        });
    }
}

/// Asserts that `plan` has one transaction, which starts with the lock and both assertions and contains no DDL, and
/// that nothing before it changes the table.
fn assert_follows_commit_protocol(table: &Table, plan: &[Statement]) {
    use Statement::{Assert, Begin, Commit, CreateIndex, Sql};
    let (preparation, transaction) =
        plan.split_at(plan.iter().position(|statement| matches!(statement, Begin)).unwrap());
    let [
        Begin,
        Sql(lock),
        Assert { kind: AssertionKind::Epoch, .. },
        Assert { kind: AssertionKind::Ledger, .. },
        body @ ..,
        Commit,
    ] = transaction
    else {
        panic!("unexpected transaction: {transaction:#?}")
    };
    assert!(lock.starts_with(&format!("UPDATE {} SET commit_number", table.ledger.name)), "{lock}");
    for statement in body {
        let is_ddl = matches!(statement, Sql(sql) if sql.starts_with("CREATE") || sql.starts_with("ALTER"));
        assert!(!is_ddl && !matches!(statement, Begin | Commit | CreateIndex { .. }), "{statement:?}");
    }
    for statement in preparation {
        assert!(!matches!(statement, Sql(sql) if sql.contains(table.name.as_sql())), "{statement:?}");
        assert!(!matches!(statement, Statement::Copy(copy) if copy.table == table.name), "{statement:?}");
    }
}

#[test]
fn plans_append() {
    assert_plan_snapshots("append", APPEND, &[build_load("a.csv", 2), build_load("b.csv", 3)], &[]);
}

#[test]
fn plans_append_with_hooks_rejects_and_replaced_version() {
    let options = "files = '*.csv'\non_overwrite = 'replace'\nmax_rejected = 5\n\
        before_sql = 'DELETE FROM audit WHERE name = {source}'\n\
        after_sql = 'INSERT INTO audit SELECT {load_id} FROM {table}'";
    let mut load = StagedLoad { rejects: build_relation("rejects", 1), ..build_load("o'clock.csv", 2) };
    (load.entry.rows_read, load.entry.rows_rejected) = (3, 1);
    let earlier = LedgerEntry { load_id: "earlier".to_owned(), source_id: "earlier".to_owned(), ..load.entry.clone() };
    assert_plan_snapshots("append_correction", options, &[load], &[earlier]);
}

#[test]
fn plans_append_of_incremental_fetch() {
    assert_plan_snapshots("append_fetch", APPEND_FETCH, &[build_load("manifest.json", 2)], &[]);
}

#[test]
fn plans_replace_without_key() {
    assert_plan_snapshots("replace_table", REPLACE_TABLE, &[build_load("a.csv", 2)], &[]);
}

#[test]
fn plans_replace_by_data_key_with_sibling_check() {
    let loads = [build_load("part-0001.csv", 2), build_load("part-0002.csv", 3)];
    assert_plan_snapshots("replace_data_key", REPLACE_BY_DATA_KEY, &loads, &[]);
}

#[test]
fn plans_replace_by_path_key_with_empty_source() {
    let mut empty_load = with_region("us", "us", build_load("us/b.csv", 0));
    empty_load.entry.kind = LedgerEntryKind::Emptied;
    let loads = [with_region("e u", "e%20u", build_load("e%20u/a.csv", 2)), empty_load];
    assert_plan_snapshots("replace_path_key", REPLACE_BY_PATH_KEY, &loads, &[]);
}

#[test]
fn plans_replace_by_requested_keys() {
    let load = StagedLoad { request_keys: build_relation("keys", 2), ..build_load("manifest.json", 2) };
    assert_plan_snapshots("replace_fetch", REPLACE_FETCH, &[load], &[]);
}

#[test]
fn plans_merge() {
    assert_plan_snapshots("merge", MERGE, &[build_load("a.csv", 2)], &[]);
}

#[test]
fn records_load_without_rows_and_leaves_table_unchanged() {
    for options in [APPEND, APPEND_FETCH, MERGE] {
        let fixture = Fixture::new(options, snowflake::DIALECT);
        let plan = fixture.build_plan(&[build_load("a.csv", 0)], &[]);
        assert_follows_commit_protocol(&fixture.table, &plan);
        let insert_entry = format!("INSERT INTO {}", fixture.table.ledger.name);
        assert!(
            matches!(&plan[4..], [Statement::Sql(sql), Statement::Commit] if sql.starts_with(&insert_entry)),
            "{plan:#?}"
        );
    }
}

#[test]
fn adapts_insert_to_table_that_user_created() {
    let mut fixture = Fixture::new(APPEND, snowflake::DIALECT);
    fixture.state.schema.metadata = vec![column_names::SOURCE.to_owned()];
    fixture.state.schema.ltz_columns = vec![r#""UPDATED_AT""#.to_owned()];
    let sql = fixture.render_plan(&fixture.build_plan(&[build_load("a.csv", 2)], &[]));
    let expected = concat!(
        r#"("ID", "REGION", "UPDATED_AT", "_SOURCE") "#,
        r#"SELECT s."ID", s."REGION", CAST(s."UPDATED_AT" AS TIMESTAMP_LTZ(9)), s."_SOURCE" FROM"#,
    );
    assert!(sql.contains(expected), "{sql}");
}
