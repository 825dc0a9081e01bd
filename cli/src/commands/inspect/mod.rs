//! `snowchute inspect`

mod layout_proposal;
mod matching;
mod next_source;
mod option_search;
mod origin;
mod preview_output;
mod report;

use std::sync::Arc;

use snowchute_config::{Pipeline, build_convert_options};
use snowchute_convert::PathCheck;
use snowchute_core::storage::BlockingReadContext;
use snowchute_core::{Error, Project, Result};
use snowchute_load::Loader;
use snowchute_model::{Input, Options};
use snowchute_warehouse::ResultPage;
use snowchute_warehouse::sqlite::preview_staged_rows;
use toml::Table;

use crate::command_status::CommandStatus;
use crate::console::start_progress_bar;
use crate::download_args::DownloadArgs;
use crate::global_args::GlobalArgs;
use crate::pipeline_args::PipelineArgs;
use crate::sources::{self, ResolvedSource};
use matching::{bind_like, find_landing_object, find_pipeline, is_in_bucket};
use next_source::{NextSource, open_next_source};
use option_search::{OptionSearch, SuggestedOptions};
use origin::{Origin, suggest_table_name};
use preview_output::PreviewOutput;

/// Preview a file's schema and rows, and suggest a pipeline; no config file is required
///
/// The entire file is read, and nothing is loaded. If a pipeline matches the file, its options and its table's column
/// types are used. If the file would be refused, the command searches for options that fix it, and exits with status 1.
///
/// For a pipeline, it previews the first page of its API, or its oldest file that has not loaded, or else its newest
/// file. Requests use the pipeline's credentials, and no response or cursor is stored.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  snowchute inspect orders
  snowchute inspect landing/orders/2024-03.csv
  snowchute inspect export.txt --encoding windows-1252 -o skip_rows=2
  snowchute inspect https://api.exchangerate-api.com/v4/latest/USD")]
pub struct Args {
    /// A pipeline, a file, a key in the landing bucket, an HTTP(S) URL, or a gs://, az:// or s3:// object
    #[arg(value_name = "PIPELINE|SOURCE")]
    source: String,
    /// Number of rows to show
    #[arg(long, value_name = "N", default_value_t = 5)]
    rows: usize,
    #[command(flatten)]
    pipeline_args: PipelineArgs,
    #[command(flatten)]
    download_args: DownloadArgs,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    let project = global_args.open_project_or_default()?;
    let is_file = std::path::Path::new(&args.source).is_file();
    if let Some(pipeline) = project.config.pipelines.get(&args.source).filter(|_| !is_file) {
        return inspect_pipeline(&project, pipeline, &args).await;
    }
    let is_key = !args.source.contains("://") && !std::path::Path::new(&args.source).exists();
    let landing_object = if is_key { find_landing_object(&project, &args.source).await } else { None };
    let resolved = match landing_object {
        Some(resolved) => vec![resolved],
        None => sources::resolve_sources(&project, std::slice::from_ref(&args.source), &args.download_args).await?,
    };
    let status = match resolved.as_slice() {
        [source] => inspect_source(&project, source, &args).await,
        _ => Err(Error::Config(format!("{} contains {} files; specify one of them", args.source, resolved.len()))),
    };
    sources::delete_downloads(&resolved).await?;
    status
}

async fn inspect_pipeline(project: &Arc<Project>, pipeline: &Pipeline, args: &Args) -> Result<CommandStatus> {
    let scratch_directory =
        tempfile::tempdir().map_err(|error| Error::from_source("cannot create a temporary directory", error))?;
    let read_context = BlockingReadContext::default();
    let Some(NextSource { inputs, pipeline, charset }) =
        open_next_source(project, pipeline, &read_context, scratch_directory.path()).await?
    else {
        eprint_line!("{}: there is no data to inspect", pipeline.name);
        return Ok(CommandStatus::Failure);
    };
    inspect_inputs(project, inputs, read_context, Origin::Pipeline { pipeline: &pipeline, charset }, args).await
}

async fn inspect_source(project: &Arc<Project>, resolved: &ResolvedSource, args: &Args) -> Result<CommandStatus> {
    let (source, pipeline) = (&resolved.source, find_pipeline(project, resolved).await?);
    let is_in_landing = is_in_bucket(project, resolved, &project.landing_bucket);
    let origin = match &pipeline {
        Some(pipeline) => Origin::Pipeline { pipeline, charset: None },
        None if resolved.is_download => Origin::Url(&args.source),
        None => Origin::File(if is_in_landing { &source.name } else { &source.key }),
    };
    let captures = build_pipeline(&origin, args)?.0.get_captures(&source.name, source.time);
    let read_context = BlockingReadContext::default();
    let blob = read_context.open_source(&resolved.bucket, source);
    let input = Input { name: source.name.clone(), source: source.name.as_str().into(), captures, blob };
    inspect_inputs(project, vec![input], read_context, origin, args).await
}

/// Returns the pipeline that reads the inputs, and its options: those of `origin`, overridden by the flags.
fn build_pipeline(origin: &Origin, args: &Args) -> Result<(Pipeline, Table)> {
    let options = args.pipeline_args.build_options(origin.export_options()?)?;
    Ok((bind_like(Pipeline::from_options("inspect", options.clone())?, origin.get_pipeline()), options))
}

/// `inputs` is not empty, and its blobs belong to `read_context`.
async fn inspect_inputs(
    project: &Arc<Project>,
    inputs: Vec<Input>,
    read_context: BlockingReadContext,
    origin: Origin<'_>,
    args: &Args,
) -> Result<CommandStatus> {
    let name = &inputs[0].source.to_string();
    let columns = match origin.get_pipeline().filter(|pipeline| pipeline.table.is_some()) {
        Some(pipeline) => Loader::new(project.clone())?.build_pipeline_loader(pipeline)?.read_table_columns().await?,
        None => Vec::new(),
    };
    let (pipeline, pipeline_options) = build_pipeline(&origin, args)?;
    let password = project.read_archive_secrets(&pipeline).await?;
    let transform_secrets = project.read_transform_secrets(&pipeline).await?;
    let bound_pipeline = pipeline.clone();
    let convert = move |pipeline_options: &Table| {
        let pipeline = Pipeline::from_options("inspect", pipeline_options.clone())
            .map_err(|error| snowchute_model::Error::Invalid(error.to_string().into()))?;
        let pipeline = bind_like(pipeline, Some(&bound_pipeline));
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let mut options =
            Options { threads, table: columns.clone(), ..build_convert_options(&pipeline, password.clone()) };
        options.transforms.secrets = transform_secrets.clone();
        let output = PreviewOutput::default();
        snowchute_convert::convert_inputs(&inputs, &options, &output).map(|summary| (summary, output.into_file()))
    };
    let bar = start_progress_bar("reading", None);
    let find_options = move || {
        let (refusal, suggestion) = match convert(&pipeline_options) {
            Ok(preview) => (None, Some(SuggestedOptions { changes: Table::new(), alternatives: Vec::new(), preview })),
            Err(refusal) => {
                (Some(refusal.to_string()), OptionSearch::new(&pipeline_options, &convert).search_options(&refusal))
            }
        };
        let summary = suggestion.as_ref().map(|suggestion| &suggestion.preview.0);
        let layout = layout_proposal::propose_layout(&pipeline_options, summary, &convert);
        Ok((refusal, suggestion, layout))
    };
    let (refusal, suggestion, layout) = read_context.run_blocking(find_options).await?;
    bar.finish_and_clear();

    refusal.iter().for_each(|refusal| print_line!("would refuse: {refusal}\n"));
    let Some(SuggestedOptions { changes, alternatives, preview: (summary, staged) }) = suggestion else {
        print_line!("No suggested option fixes this error. To try another option, add -o KEY=VALUE.");
        layout.iter().for_each(layout_proposal::print_layout);
        return Ok(CommandStatus::Failure);
    };
    if refusal.is_some() {
        print_line!("With {}, it reads as follows.\n", report::format_options(&changes).join(" and "));
    }
    let unmatched_reason = summary.path_checks.iter().find_map(|check| match check {
        PathCheck::Unmatched { reason, .. } => Some(reason),
        PathCheck::Matched { .. } => None,
    });
    if let Some(reason) = unmatched_reason {
        print_line!("Rows are not shown, and a load would be refused unless an earlier one had the field: {reason}\n");
    }
    let rows = match staged.filter(|_| !summary.columns.is_empty() && unmatched_reason.is_none()) {
        Some(staged) => preview_staged_rows(Arc::new(staged), &summary, args.rows)?,
        None => ResultPage::default(),
    };
    let table = pipeline.table.map_or_else(|| suggest_table_name(name), |table| table.to_string());
    report::print_report(name, &table, &summary, &rows);

    let mut additions = args.pipeline_args.build_options(Table::new())?;
    option_search::merge_options(&mut additions, changes);
    let heading = origin.format_heading(&table, !additions.is_empty());
    layout.iter().for_each(layout_proposal::print_layout);
    report::print_pipeline(&heading, &additions, &alternatives, &summary);
    Ok(CommandStatus::from_failure(refusal.is_some()))
}
