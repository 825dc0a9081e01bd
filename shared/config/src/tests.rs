//! Tests of parsing, from TOML to the validated types.

use std::path::Path;

use crate::{Config, FileGrouping, OnOverwrite, Pipeline, RowRanking, SourceConfig, WriteMode, hash_parts};

const DEFAULT_OPTIONS: &str = r#"
    files = "a/*.csv"
    table = "a"
"#;
const FILE_OPTIONS: &str = r#"
    files = "{Region}/*.csv"
    table = "B"
    mode = "replace"
    key = ["Region"]
    order_by = "Updated At"
    multipart = false
    since = 2020-01-01
    freshness = "26h"
    after_sql = "DELETE FROM {table} WHERE id = {load_id}"
    columns = { Id = "integer", total = { type = "decimal(12,2)", from = "Total", required = true } }
    delimiter = "tab"
    quote = ""
    encoding = "latin1"
    header = ["x", "y"]
    format = "parquet"
"#;
const FETCH_OPTIONS: &str = r#"
    fetch.url = "http://127.0.0.1:47391/{id}"
    fetch.query.since = "{cursor}"
    fetch.for_each.id = { from = 1, to = 1 }
    fetch.paging = { type = "none" }
    fetch.incremental = { field = "at", start = 0 }
    table = "c"
    mode = "merge"
    key = ["missing"]
"#;

fn parse_pipeline(options: &str) -> Pipeline {
    Pipeline::from_toml("test", options).unwrap()
}

fn parse_config(text: &str) -> Result<Config, String> {
    Config::parse_toml(text, "snowchute.toml", Path::new("/project"), None).map_err(|error| error.to_string())
}

/// The expected values are the fingerprints in receipts that version 0.1.0 wrote for pipelines without a password.
#[test]
fn preserves_refusal_fingerprints() {
    for (options, expected) in
        [(DEFAULT_OPTIONS, "f514f3e76f3f"), (FILE_OPTIONS, "b3bb09740e95"), (FETCH_OPTIONS, "30e8c6af29e2")]
    {
        let json = parse_pipeline(options).serialize_options();
        assert_eq!(&hash_parts(&["0.1.0", &json, &hash_parts(&[""])[..3]])[..12], expected, "{json}");
    }
}

#[test]
fn parses_each_write_mode_with_normalized_columns() {
    let expected = WriteMode::Append { on_overwrite: OnOverwrite::Replace };
    assert_eq!(parse_pipeline("on_overwrite = 'replace'").write_mode, expected);
    let ranking = RowRanking { key: vec!["region".into()], order_by: vec!["updated_at".into()] };
    assert_eq!(parse_pipeline(FILE_OPTIONS).write_mode, WriteMode::Replace { ranking, allow_empty: false });
    let ranking = RowRanking { key: vec!["missing".into()], order_by: Vec::new() };
    let expected = WriteMode::Merge { ranking, deletion: crate::Deletion::default(), soft_delete: false };
    assert_eq!(parse_pipeline(FETCH_OPTIONS).write_mode, expected);
}

#[test]
fn rejects_options_that_the_mode_or_source_would_ignore() {
    for (options, expected_key) in [
        ("key = ['id']", "key"),
        ("order_by = 'id'", "order_by"),
        ("allow_empty = true", "allow_empty"),
        ("mode = 'merge'", "mode"),
        ("mode = 'merge'\nkey = ['id']\nallow_empty = true", "allow_empty"),
        ("mode = 'merge'\nkey = ['id', 'ID']", "key"),
        ("mode = 'scd2'", "mode"),
        ("snapshot = true", "snapshot"),
        ("mode = 'replace'\ndelete_when = { column = 'op', equals = 'D' }", "delete_when"),
        ("mode = 'merge'\nkey = ['id']\nsoft_delete = true", "soft_delete"),
        ("mode = 'scd2'\nkey = ['id']\nsnapshot = true\nsoft_delete = true", "soft_delete"),
        ("mode = 'scd2'\nkey = ['id']\norder_by = ['at', 'AT']", "order_by"),
        ("mode = 'scd2'\nkey = ['id']\norder_by = []", "order_by"),
        ("mode = 'scd2'\nkey = ['id']\ndelivery = 'snowpipe'", "delivery"),
        ("mode = 'scd2'\nkey = ['id']\ncolumns._valid_to = 'date'", "columns._valid_to"),
        ("mode = 'scd2'\nkey = ['id']\ndelete_when = { column = 'ID', equals = 1 }", "delete_when.column"),
        ("mode = 'scd2'\nkey = ['id']\ndelete_when = { column = 'op', equals = [] }", "delete_when.equals"),
        ("mode = 'scd2'\nkey = ['id']\nsnapshot = true\nallow_empty = true\norder_by = 'at'", "allow_empty"),
        ("mode = 'merge'\nkey = ['id']\nsnapshot = true\nfiles = '{id}.csv'", "snapshot"),
        ("mode = 'replace'\non_overwrite = 'append'", "on_overwrite"),
        ("mode = 'replace'\ndelivery = 'snowpipe'", "delivery"),
        ("table = 't'\nmultipart = false", "multipart"),
        ("fetch.url = 'https://example.com'\nfiles = '*'", "fetch"),
        ("fetch.url = 'https://example.com'\nextract_to = 'out'", "extract_to"),
        ("fetch.url = 'https://example.com'\ncompletion_marker = '_SUCCESS'", "completion_marker"),
    ] {
        let message = Pipeline::from_toml("test", options).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{expected_key}: ")), "{options}: {message}");
    }
}

#[test]
fn groups_files_by_directory_when_a_completion_marker_is_set() {
    let pipeline = parse_pipeline(
        "files = 'in/{day}/{part}.csv'\ntable = 't'\nmode = 'replace'\nkey = ['day']\ncompletion_marker = '_SUCCESS'",
    );
    let SourceConfig::Files(files) = &pipeline.source else { panic!("expected a file source") };
    assert_eq!(files.grouping, FileGrouping::PerDirectory { completion_marker: Some("_SUCCESS".into()) });
    assert!(pipeline.is_key_from_directory() && pipeline.is_key_from_path());
    assert!(pipeline.matches_key("in/monday/") && !pipeline.matches_key("out/monday/"));
    for path in ["in/monday", "in/monday/a.csv", "in/monday/_SUCCESS"] {
        assert_eq!(pipeline.resolve_source_name(path), "in/monday/");
    }
}

#[test]
fn lists_other_feeds_by_table() {
    let config = parse_config(
        "[pipelines]
        a = { fetch.url = 'https://example.com/a', table = 't' }
        b = { fetch.url = 'https://example.com/b', table = 't' }
        c = { fetch.url = 'https://example.com/c', table = 'u' }",
    )
    .unwrap();
    let [first, second, third] = ["a", "b", "c"].map(|name| config.pipelines[name].source.as_fetch().unwrap());
    assert_eq!(first.other_feeds.all, [second.feed_id.as_str(), third.feed_id.as_str()]);
    assert_eq!(first.other_feeds.same_table, [second.feed_id.as_str()]);
}

#[test]
fn round_trips_exported_options() {
    for options in [DEFAULT_OPTIONS, FETCH_OPTIONS] {
        let pipeline = parse_pipeline(options);
        let copy = Pipeline::from_options("copy", pipeline.export_options().unwrap()).unwrap();
        assert_eq!(copy.serialize_options(), pipeline.serialize_options());
    }
}

#[test]
fn reports_the_line_and_path_of_an_invalid_key() {
    let message = parse_config("[pipelines.a]\nfiles = '*'\ntable = 't'\nkey = ['id']").unwrap_err();
    assert!(message.starts_with("snowchute.toml, line 4: pipelines.a.key: "), "{message}");
    let message = parse_config("[pipelines.a]\ntabel = 't'").unwrap_err();
    assert_eq!(message, "snowchute.toml, line 2: unknown key `tabel`; did you mean `table`?");
}

#[test]
fn rejects_routing_options_that_cannot_take_effect() {
    for (options, expected_key) in [
        ("table = '{nme}'", "table"),
        ("table = '{sheet}'\nmembers = '{sheet}.xlsx'", "table"),
        ("table = 't'\nmax_tables = 3", "max_tables"),
        ("table = '{name}'\nmax_tables = 0", "max_tables"),
        ("table = 't'\ntable_aliases.a = 'b'", "table_aliases"),
        ("table = 't'\nadopt_tables = ['*']", "adopt_tables"),
        ("table = 't'\nsheet = '{name}'", "sheet"),
        ("table = 't'\nsheet = '[a'", "sheet"),
        ("table = 't'\nfreshness_by = 'name'", "freshness_by"),
        ("table = 't'\nfreshness = '1h'\nfreshness_by = 'part'\nmultipart = true", "freshness_by"),
        ("table = 't'\nfreshness_except = ['a']", "freshness_except"),
        ("table = 't'\ndeduplicate = true\nmode = 'replace'", "deduplicate"),
        ("table = 't'\ndeduplicate = true\ndelivery = 'snowpipe'", "deduplicate"),
        ("extract_to = 'out'\nsnowflake_database = 'd'", "snowflake_database"),
        ("table = 't'\nlanding = '.snowchute'", "landing"),
    ] {
        let message = parse_config(&format!("[pipelines.a]\nfiles = '{{name}}/{{part}}.csv'\n{options}")).unwrap_err();
        assert!(message.contains(&format!("pipelines.a.{expected_key}: ")), "{options}: {message}");
    }
}

#[test]
fn rejects_two_buckets_whose_keys_can_collide_in_one_table() {
    let parse_with_glob = |glob: &str| {
        let first = "a = { files = 'us/*.csv', table = 't' }";
        parse_config(&format!("[pipelines]\n{first}\nb = {{ landing = 's3://b', files = '{glob}', table = 't' }}"))
    };
    assert!(parse_with_glob("*/*.csv").unwrap_err().contains("would be versions of one source"));
    assert!(parse_with_glob("eu/*.csv").is_ok());
}

#[test]
fn binds_a_template_to_the_sources_of_one_table() {
    let pipeline = parse_pipeline("files = '{db}/{name}/{day}.csv'\ntable = '{db}_{name}'\ntable_aliases.X = 'a'");
    let bound = pipeline.bind_route(&["a".into(), "b c".into()]).unwrap();
    assert_eq!(bound.table.as_ref().unwrap().as_str(), "a_b_c");
    assert_eq!(["a/b c/1.csv", "X/b c/1.csv", "a_b/c/1.csv"].map(|key| bound.matches_key(key)), [true, true, false]);
}
