//! `snowchute status`

use futures::future::try_join_all;
use serde::Serialize;
use snowchute_core::{Error, Result};

use crate::command_status::CommandStatus;
use crate::console;
use crate::global_args::GlobalArgs;
use crate::status::{PipelineStatus, SourceState, SourceStatus, StepCatalog, read_path_statuses};

/// Show the status of pipelines or files, without resuming the warehouse
#[derive(clap::Args)]
#[command(after_help = "Examples:
  snowchute status
  snowchute status orders/2024-03.csv
  snowchute status --env prod --json

Exit status: 1 if anything is refused, failed, stalled or overdue, a fetch has failed or been missed, \
or a named file has not loaded.")]
pub struct Args {
    /// Pipeline names, or file paths, keys or bucket URLs [default: all pipelines]
    #[arg(value_name = "PIPELINE|PATH")]
    selectors: Vec<String>,
    /// Look up the files in this table, which can be one that `snowchute load` created
    #[arg(long, requires = "selectors")]
    table: Option<String>,
    /// Maximum number of refused or pending sources to list per pipeline
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
    /// Print the result as a JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct StatusReport {
    ok: bool,
    pipelines: Vec<PipelineStatus>,
    sources: Vec<SourceStatus>,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    let project =
        if args.table.is_some() { global_args.open_project_or_default()? } else { global_args.open_project()? };
    let (config, catalog) = (&project.config, StepCatalog::from_table(&project, args.table.as_deref()).await?);
    let (names, paths): (Vec<_>, Vec<_>) =
        args.selectors.into_iter().partition(|selector| config.pipelines.contains_key(selector));
    let selected_pipelines =
        if names.is_empty() && !paths.is_empty() { Vec::new() } else { config.select_pipelines(&names)? };
    if selected_pipelines.is_empty() && paths.is_empty() {
        return Err(Error::Config("the config has no pipelines".to_owned()));
    }
    let pipelines =
        selected_pipelines.iter().map(|pipeline| PipelineStatus::read_status(&catalog, pipeline, args.limit));
    let (pipelines, mut sources) = (try_join_all(pipelines).await?, Vec::new());
    for path in &paths {
        sources.extend(read_path_statuses(&catalog, path).await?.into_iter().map(|(_, source)| source));
    }
    let ok = pipelines.iter().all(|pipeline| pipeline.ok)
        && sources.iter().all(|source| matches!(source.state, SourceState::Loaded | SourceState::Extracted));
    if args.json {
        console::print_json(&StatusReport { ok, pipelines, sources })?;
    } else {
        pipelines.iter().for_each(|pipeline| print_line!("{pipeline}"));
        for source in &sources {
            print_line!("{}: {source}", source.pipeline);
            source.load_id.iter().for_each(|id| print_line!("    _load_id {id}"));
        }
    }
    Ok(CommandStatus::from_failure(!ok))
}
