//! `snowchute dbt-sources`

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use snowchute_config::{Config, ConfigDuration};
use snowchute_core::Result;
use snowchute_load::{Loader, PipelineLoader};
use snowchute_model::column_names::LOADED_AT;
use snowchute_warehouse::snowflake::DIALECT;
use snowchute_warehouse::{Dialect, SqlColumn};

use crate::command_status::CommandStatus;
use crate::global_args::GlobalArgs;

const MAX_CONCURRENT_QUERIES: usize = 8;
/// SQLite's name for the database file and for its only schema.
const EMBEDDED_SCHEMA: &str = "main";

/// Print a dbt sources.yml for the pipelines' tables, with their columns and freshness
///
/// The columns are read from the warehouse, so a table has none until its first load.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute dbt-sources --env prod > models/sources.yml")]
pub struct Args {
    /// Pipelines to include [default: all]
    #[arg(value_name = "PIPELINE")]
    pipelines: Vec<String>,
}

/// A schema, which dbt calls a source.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    name: String,
    database: String,
    schema: String,
}

#[derive(Default)]
struct SourceTable {
    columns: Vec<SqlColumn>,
    freshness: Option<ConfigDuration>,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    let project = global_args.open_project()?;
    let selected = project.config.select_pipelines(&args.pipelines)?;
    let (project_loader, mut loaders) = (Loader::new(project.clone())?, Vec::new());
    for tables in project_loader.get_pipeline_tables() {
        if selected.iter().any(|pipeline| pipeline.name == tables.get_pipeline().name) {
            loaders.extend(tables.list_loaders().await?);
        }
    }
    let reads = stream::iter(&loaders).map(|loader| read_tables(loader)).buffered(MAX_CONCURRENT_QUERIES);
    let mut sources = BTreeMap::<Source, BTreeMap<String, SourceTable>>::new();
    for (loader, tables) in loaders.iter().zip(reads.try_collect::<Vec<_>>().await?) {
        let source = sources.entry(resolve_source(&project.config, loader)).or_default();
        for (name, table) in tables {
            // Of the pipelines that share a table, the most frequent one bounds the table's age.
            let previous = source.entry(name).or_default();
            let freshness = previous.freshness.into_iter().chain(table.freshness).min_by_key(|duration| duration.0);
            *previous = SourceTable { freshness, ..table };
        }
    }
    print_line!("version: 2\n\nsources:{}", if sources.is_empty() { " []" } else { "" });
    for (source, tables) in &sources {
        print_source(source, tables, project_loader.get_warehouse().get_dialect());
    }
    Ok(CommandStatus::Success)
}

fn resolve_source(config: &Config, loader: &PipelineLoader) -> Source {
    match config.snowflake.as_ref().zip(config.resolve_table(&loader.pipeline).and_then(|(schema, _)| schema)) {
        Some((snowflake, schema)) => Source {
            name: schema.to_string().replace('.', "_"),
            database: schema.database.unwrap_or(&snowflake.database).to_string(),
            schema: schema.name.to_string(),
        },
        None => {
            Source { name: EMBEDDED_SCHEMA.into(), database: EMBEDDED_SCHEMA.into(), schema: EMBEDDED_SCHEMA.into() }
        }
    }
}

/// Returns the table of `loader` and its child tables, by name. A child has no freshness, since arrays can be empty.
async fn read_tables(loader: &PipelineLoader) -> Result<Vec<(String, SourceTable)>> {
    let (state, pipeline) = (loader.get_table().read_table_state().await?, &loader.pipeline);
    let dialect = loader.get_table().dialect;
    let build_table = |name: String| {
        let is_parent = pipeline.table.as_ref().is_some_and(|table| table.as_str() == name);
        let state = if is_parent { Some(&state) } else { state.schema.children.get(&name) };
        let schema = state.filter(|state| state.exists).map(|state| &state.schema);
        let columns = schema.map(|schema| schema.to_sql_columns(dialect)).unwrap_or_default();
        (name, SourceTable { columns, freshness: pipeline.freshness.filter(|_| is_parent && pipeline.is_enabled()) })
    };
    Ok(pipeline.list_table_names().iter().map(ToString::to_string).map(build_table).collect())
}

/// The relation's names are quoted, so that a table can have a reserved name such as `order`.
fn print_source(source: &Source, tables: &BTreeMap<String, SourceTable>, dialect: &dyn Dialect) {
    let format_identifier = |name: &str| quote_yaml(&dialect.fold_identifier_case(name));
    print_line!("  - name: {}", quote_yaml(&source.name));
    print_line!("    database: {}", format_identifier(&source.database));
    print_line!("    schema: {}", format_identifier(&source.schema));
    print_line!("    quoting: {{database: true, schema: true, identifier: true}}\n    tables:");
    for (name, SourceTable { columns, freshness }) in tables {
        print_line!("      - name: {}\n        identifier: {}", quote_yaml(name), format_identifier(name));
        if let Some(freshness) = freshness {
            print_line!("        config:\n          loaded_at_field: {LOADED_AT}");
            print_line!("          freshness:\n            error_after: {}", format_period(*freshness));
        }
        if !columns.is_empty() {
            print_line!("        columns:");
        }
        for column in columns {
            let data_type = quote_yaml(&DIALECT.format_type(column.column_type));
            print_line!("          - name: {}\n            data_type: {data_type}", quote_yaml(&column.name));
        }
    }
}

/// dbt's shortest period is a minute, so `duration` is rounded up.
fn format_period(duration: ConfigDuration) -> String {
    let minutes = duration.0.num_seconds().unsigned_abs().div_ceil(60).max(1);
    let periods = [("day", 24 * 60), ("hour", 60)];
    let (period, length) =
        periods.into_iter().find(|(_, length)| minutes.is_multiple_of(*length)).unwrap_or(("minute", 1));
    format!("{{count: {}, period: {period}}}", minutes / length)
}

/// A JSON string is a YAML string. Unquoted, a name such as `no` would be a boolean.
fn quote_yaml(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
