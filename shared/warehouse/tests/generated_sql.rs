//! Snapshots of the SQL that each dialect generates, from names and values that try to escape their quotes.

use chrono::DateTime;
use snowchute_model::{Column, ColumnType};
use snowchute_warehouse::{
    AssertionKind, CopyStatement, Dialect, Ident, Namespace, SqlColumn, StagedFile, Statement, TableKind, snowflake,
    sqlite,
};

const HOSTILE_STRINGS: [&str; 7] =
    ["", "o'brien", r"\'; DROP TABLE t; --", r#"x"); DROP TABLE t; --"#, "$$ /* größe", "{table} ? :1", "trailing\\"];

const DECIMAL: ColumnType = ColumnType::Decimal { precision: 9, scale: 2 };
const TIMESTAMP_TZ: ColumnType = ColumnType::TimestampTz(9);
const COLUMN_TYPES: [ColumnType; 11] = [
    ColumnType::Boolean,
    ColumnType::Integer,
    DECIMAL,
    ColumnType::Float,
    ColumnType::Date,
    ColumnType::Time(3),
    ColumnType::Timestamp(6),
    TIMESTAMP_TZ,
    ColumnType::Text(Some(8)),
    ColumnType::TEXT,
    ColumnType::Json,
];

/// Compares the lines that `generate_lines` returns for each dialect with the snapshot `{name}_{dialect}`.
fn assert_snapshots(name: &str, generate_lines: impl Fn(&'static dyn Dialect) -> Vec<String>) {
    for (dialect_name, dialect) in [("snowflake", snowflake::DIALECT), ("sqlite", sqlite::DIALECT)] {
        insta::assert_snapshot!(format!("{name}_{dialect_name}"), generate_lines(dialect).join("\n"));
    }
}

fn build_namespace() -> Namespace {
    Namespace { database: "raw".to_owned(), internal_schema: "snowchute".to_owned(), stage: "work".to_owned() }
}

/// Returns a column with a hostile name, one that a user named, and metadata columns.
fn build_columns(dialect: &dyn Dialect) -> Vec<SqlColumn> {
    let catalog_name = Some("Unit \"Price\"".to_owned());
    let user_column =
        Column { name: "price".to_owned(), column_type: Some(DECIMAL), catalog_name, ..Column::default() };
    let mut columns = dialect.build_columns(&[
        (r#"it's "a\b""#, ColumnType::Json),
        ("select", TIMESTAMP_TZ),
        ("_source_time", TIMESTAMP_TZ),
        ("_load_id", ColumnType::TEXT),
    ]);
    columns.insert(0, dialect.to_sql_column(&user_column));
    columns
}

/// Builds a plan with every kind of statement.
fn build_plan(dialect: &'static dyn Dialect) -> Vec<Statement> {
    let (table, columns) = (dialect.qualify_name(&build_namespace(), "public", "orders"), build_columns(dialect));
    let assert_empty = |kind| Statement::Assert { kind, row_source: table.to_string(), expected_count: 0 };
    let files = vec![StagedFile { key: r"staging/o'brien\$$.parquet".to_owned(), size: 1 }];
    let dropped_columns = columns[..2].iter().map(|column| column.quoted.clone()).collect();
    vec![
        dialect.build_create_table(TableKind::IfNotExists, &table, &columns),
        Statement::CreateIndex { table: table.clone(), columns: vec!["_load_id".to_owned()] },
        Statement::Copy(CopyStatement { table: table.clone(), columns, extra_column: None, files, row_count: 3 }),
        Statement::Begin,
        assert_empty(AssertionKind::Snapshot),
        assert_empty(AssertionKind::MigratedValues),
        Statement::Sql(format!(
            "DELETE FROM {table} WHERE _source IN ({})",
            dialect.quote_literal_list(HOSTILE_STRINGS)
        )),
        Statement::Commit,
        Statement::DropColumns { table: table.clone(), columns: dropped_columns },
    ]
}

#[test]
fn quotes_hostile_names_and_values() {
    assert_snapshots("quoting", |dialect| {
        let mut lines: Vec<String> = HOSTILE_STRINGS
            .map(|text| {
                let (identifier, exact_identifier) = (dialect.quote_identifier(text), Ident::from_exact(text));
                format!("{} | {identifier} | {exact_identifier}", dialect.quote_literal(text))
            })
            .into();
        lines.push(dialect.quote_literal("nul\0byte").to_string());
        lines.push(dialect.format_typed_literal("1'); --", DECIMAL).to_string());
        lines.push(dialect.format_timestamp_literal(DateTime::from_timestamp_nanos(1_500_000_000)).to_string());
        lines
    });
}

/// Ledgers are stored under these names, so a change would make every source load again.
#[test]
fn names_objects() {
    assert_snapshots("object_names", |dialect| {
        let (namespace, prefix) = (build_namespace(), dialect.format_internal_prefix("public", "orders"));
        vec![
            dialect.format_table_label("public", "orders"),
            dialect.qualify_name(&namespace, "public", "orders").to_string(),
            dialect.qualify_name(&namespace, "a.b", "c\".\"d").to_string(),
            dialect.qualify_internal_name(&namespace, &prefix).to_string(),
        ]
    });
}

#[test]
fn generates_distinct_temporary_names_in_snowflake() {
    let generate_name = || snowflake::DIALECT.generate_temporary_name(&build_namespace(), "staged");
    assert!(generate_name().as_sql().starts_with(r#""RAW"."SNOWCHUTE"."STAGED_"#));
    assert_ne!(generate_name(), generate_name());
}

/// Snowflake's catalog reports `NUMERIC` and `BIGINT` as `NUMBER`, so its dialect parses them like any unknown type.
#[test]
fn formats_and_parses_types() {
    assert_snapshots("types", |dialect| {
        let user_types =
            ["TIMESTAMP_LTZ(3)", "VARCHAR(16777216)", "NUMERIC(10,2)", "NUMERIC(20,2)", "BIGINT", "GEOGRAPHY"];
        let type_names = COLUMN_TYPES.map(|column_type| dialect.format_type(column_type));
        let type_names = type_names.iter().map(String::as_str).chain(user_types);
        type_names.map(|type_name| format!("{type_name} -> {}", dialect.parse_type(type_name))).collect()
    });
}

/// A pair of types that the snapshot omits has no lossless cast.
#[test]
fn builds_widening_casts() {
    assert_snapshots("widening_casts", |dialect| {
        let pairs = COLUMN_TYPES.into_iter().flat_map(|from| COLUMN_TYPES.map(|to| (from, to)));
        let format_cast = |(from, to)| Some(format!("{from} -> {to}: {}", dialect.build_widening_cast("v", from, to)?));
        pairs.filter(|(from, to)| from != to).filter_map(format_cast).collect()
    });
}

#[test]
fn builds_expressions() {
    assert_snapshots("expressions", |dialect| {
        vec![
            dialect.build_monotonic_time("committed_at"),
            dialect.build_null_safe_equals("t.id", "w.id"),
            dialect.to_comparable("t.at", TIMESTAMP_TZ),
            dialect.cast_metadata_timestamp("t._source_time"),
            dialect.build_sort_keys("t.amount", DECIMAL).join(", "),
            dialect.build_file_name("source_name", "manifests/v1/"),
            dialect.get_join_keywords().to_owned(),
            dialect.build_delete_matching(&dialect.quote_identifier("orders"), "(SELECT 1 AS id)", "t.id = w.id"),
        ]
    });
}

#[test]
fn renders_plan() {
    assert_snapshots("plan", |dialect| dialect.render_plan(&build_namespace(), &build_plan(dialect)));
}

/// The transaction is a string literal in the request, so each of its literals is escaped twice.
#[test]
fn renders_snowflake_request() {
    let request = snowflake::render_request(&build_namespace(), &build_plan(snowflake::DIALECT));
    insta::assert_snapshot!("request_snowflake", request.join(";\n"));
}

#[test]
fn builds_pipe_ddl() {
    let (namespace, dialect) = (build_namespace(), snowflake::DIALECT);
    let [pipe, file_format] = ["pipe", "parquet"].map(|name| dialect.qualify_internal_name(&namespace, name));
    let mut columns = dialect.build_columns(&[("local", TIMESTAMP_TZ), ("_loaded_at", TIMESTAMP_TZ)]);
    columns[0].is_ltz = true;
    let loaded_at = columns.pop().map(|column| (column.quoted.clone(), snowflake::build_scan_time(&column)));
    let table = dialect.qualify_name(&namespace, "public", "orders");
    let stage_path = snowflake::format_stage_path(&namespace, "pipes/v1/ready/");
    let copy = snowflake::build_copy_into(&table, &columns, loaded_at.as_ref(), &stage_path);
    let plan = [
        snowflake::create_file_format(&file_format),
        snowflake::create_pipe(&pipe, "", &copy, &file_format),
        snowflake::refresh_pipe(&snowflake::format_rest_name(&namespace, "pipe")),
    ];
    insta::assert_snapshot!("pipe_ddl_snowflake", dialect.render_plan(&namespace, &plan).join("\n"));
}

#[test]
fn round_trips_hostile_strings_through_sqlite() {
    let (connection, dialect) = (rusqlite::Connection::open_in_memory().unwrap(), sqlite::DIALECT);
    for text in HOSTILE_STRINGS {
        let sql =
            format!("SELECT {} AS {}", dialect.quote_literal(&format!("{text}\0")), dialect.quote_identifier(text));
        let mut statement = connection.prepare(&sql).unwrap();
        assert_eq!(statement.column_name(0).unwrap(), text);
        assert_eq!(statement.query_one([], |row| row.get::<_, String>(0)).unwrap(), format!("{text}\0"));
    }
}
