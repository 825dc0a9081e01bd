//! `snowchute run`

use std::sync::Arc;

use snowchute_config::{Pipeline, SourceConfig, list_extractions_in_order};
use snowchute_core::{Deadline, Project, Result};
use snowchute_extract::Extractor;
use snowchute_fetch::Fetcher;
use snowchute_host::{AlertQueue, AlertSender};
use snowchute_load::Loader;

use crate::backlog::{load_pending_sources, preview_loads, report_refusals};
use crate::command_status::CommandStatus;
use crate::fetch_args::{FetchArgs, fetch_pipeline};
use crate::global_args::GlobalArgs;
use crate::progress::{Operation, ProgressReporter};
use crate::sftp::fetch_sftp_pipeline;

/// Run pipelines once: fetch due slots, extract archives and load new files
#[derive(clap::Args)]
#[command(after_help = "Examples:
  snowchute run
  snowchute run orders --dry-run
  snowchute run rates --from 2024-01-01 --to 2024-01-31")]
pub struct Args {
    /// Pipelines to run [default: all]
    #[arg(value_name = "PIPELINE")]
    pipelines: Vec<String>,
    /// Show the pending loads and their SQL, without fetching, extracting or changing anything
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    fetch: FetchArgs,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args, alert_queue: AlertQueue) -> Result<CommandStatus> {
    let project = global_args.open_project()?;
    let result = run_pipelines(&project, &args).await;
    if !args.dry_run {
        AlertSender::new(project, alert_queue).post_all_alerts(&Deadline::default()).await;
    }
    result
}

async fn run_pipelines(project: &Arc<Project>, args: &Args) -> Result<CommandStatus> {
    let mut pipelines = project.config.select_pipelines(&args.pipelines)?;
    args.fetch.validate_flags(&pipelines)?;
    for pipeline in pipelines.extract_if(.., |pipeline| !pipeline.is_enabled()) {
        print_line!("{}: skipped, because it has `enabled = false`", pipeline.name);
    }
    let (project_loader, mut status) = (Loader::new(project.clone())?, CommandStatus::Success);
    let is_selected = |pipeline: &Pipeline| pipelines.iter().any(|selected| selected.name == pipeline.name);
    let selected_tables =
        project_loader.get_pipeline_tables().iter().filter(|tables| is_selected(tables.get_pipeline()));
    if args.dry_run {
        for pipeline in &pipelines {
            match pipeline.source {
                _ if pipeline.get_sftp().is_some() => print_line!("{}: would fetch the new files", pipeline.name),
                SourceConfig::Files(_) => {}
                SourceConfig::Fetch(_) => print_line!("{}: would fetch the slots that are due", pipeline.name),
            }
        }
        for tables in selected_tables {
            status = status.combine_status(preview_loads(tables).await?);
        }
        return Ok(status);
    }
    let (fetcher, extractor) = (Fetcher::new(project.clone()), Extractor::new(project.clone())?);
    for pipeline in &pipelines {
        let retrieval_status = match &pipeline.source {
            _ if let Some(source) = pipeline.get_sftp() => {
                fetch_sftp_pipeline(project, pipeline, source, args.fetch.full_refresh).await?
            }
            SourceConfig::Files(_) => CommandStatus::Success,
            SourceConfig::Fetch(source) => {
                fetch_pipeline(&fetcher, pipeline, &source.request, &args.fetch, &project.clock).await?
            }
        };
        status = status.combine_status(retrieval_status);
    }
    // Extraction precedes every load, because a pipeline can read the members that another one extracts.
    for pipeline in list_extractions_in_order(&project.config).into_iter().filter(|pipeline| is_selected(pipeline)) {
        status = status.combine_status(extract_archives(project, &extractor, pipeline).await);
    }
    for tables in selected_tables {
        status = status.combine_status(load_pending_sources(tables).await);
    }
    Ok(status)
}

async fn extract_archives(project: &Project, extractor: &Extractor, pipeline: &Pipeline) -> CommandStatus {
    let (destination, receipts) = (pipeline.format_extract_location(), extractor.get_receipt_store(pipeline));
    let mut reporter = ProgressReporter::new(Operation::Extract(&destination), None);
    let sweep = async {
        let inventory = extractor.list_inventory(pipeline).await?;
        reporter.refused_count +=
            report_refusals(pipeline, [(&inventory, &receipts)], &project.compute_fingerprint(pipeline).await?).await?;
        extractor
            .sweep_inventory(pipeline, inventory, &Deadline::default(), |key, result| {
                reporter.report_outcome(key, result)
            })
            .await
    };
    if let Err(error) = sweep.await {
        reporter.report_error(&error);
    }
    reporter.print_summary(&pipeline.name)
}
