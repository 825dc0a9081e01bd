//! `snowchute rejects`

use serde::Serialize;
use snowchute_core::Result;
use snowchute_core::receipts::hash_source_name;
use snowchute_model::InvalidRow;

use crate::command_status::CommandStatus;
use crate::console;
use crate::global_args::GlobalArgs;
use crate::status::{PipelineStep, SourceState, SourceStatus, StepCatalog, StepKind, read_path_statuses};

/// Show invalid rows with their line numbers and errors
///
/// The rows of a refused file are read from its report in the work bucket. Rows that `max_rejected` excluded from a
/// load are read from the table `<table>_rejects`; only that query resumes the warehouse.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  snowchute rejects
  snowchute rejects orders/2024-03.csv --json

Exit status: 1 if a file is currently refused.")]
pub struct Args {
    /// Pipeline names, or file paths, keys or bucket URLs [default: all pipelines]
    #[arg(value_name = "PIPELINE|PATH")]
    selectors: Vec<String>,
    /// Show only rows for this table, which can be one that `snowchute load` created
    #[arg(long)]
    table: Option<String>,
    /// Maximum number of refused files per pipeline, and of rows per file and from `<table>_rejects`
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Print the result as a JSON array
    #[arg(long)]
    json: bool,
}

/// The invalid rows of one source.
#[derive(Serialize)]
struct SourceRejects {
    pipeline: String,
    source: String,
    /// The reason why the entire source was refused. If `None`, its valid rows were loaded.
    refusal: Option<String>,
    rows: Vec<InvalidRow>,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    let project =
        if args.table.is_some() { global_args.open_project_or_default()? } else { global_args.open_project()? };
    let (catalog, limit) = (StepCatalog::from_table(&project, args.table.as_deref()).await?, args.limit as usize);
    let (mut names, mut reports) = (catalog.list_pipeline_names(), Vec::new());
    names.retain(|name| args.selectors.is_empty() || args.selectors.contains(name));
    for name in names {
        for (step, status) in catalog.read_statuses(name, limit).await?.steps {
            for source in status.sources {
                reports.extend(read_refusal_report(&step, source, limit).await?);
            }
            if step.pipeline.max_rejected > 0 || args.table.is_some() {
                reports.extend(query_rejected_rows(&step, None, limit).await?);
            }
        }
    }
    for path in args.selectors.iter().filter(|selector| !project.config.pipelines.contains_key(*selector)) {
        for (step, source) in read_path_statuses(&catalog, path).await? {
            if source.rejected > 0 {
                reports.extend(query_rejected_rows(&step, Some(&source.source), limit).await?);
            }
            reports.extend(read_refusal_report(&step, source, limit).await?);
        }
    }
    match (args.json, reports.is_empty()) {
        (true, _) => console::print_json(&reports)?,
        (false, true) => print_line!("no invalid rows"),
        (false, false) => reports.iter().for_each(print_rejects),
    }
    Ok(CommandStatus::from_failure(reports.iter().any(|rejects| rejects.refusal.is_some())))
}

async fn read_refusal_report(step: &PipelineStep, source: SourceStatus, limit: usize) -> Result<Option<SourceRejects>> {
    if source.state != SourceState::Refused {
        return Ok(None);
    }
    let report = step.receipts.read_report(&hash_source_name(&source.source), &source.version_hash).await?;
    let rows = report.into_iter().flat_map(|report| report.invalid_rows).take(limit).collect();
    let refusal = Some(source.reason.unwrap_or_default());
    Ok(Some(SourceRejects { pipeline: source.pipeline, source: source.source, refusal, rows }))
}

async fn query_rejected_rows(step: &PipelineStep, source: Option<&str>, limit: usize) -> Result<Vec<SourceRejects>> {
    let StepKind::Load(loader) = &step.kind else { return Ok(Vec::new()) };
    let mut rows = snowchute_load::query_rejected_rows(loader, source, limit).await?;
    rows.retain(|(source, _)| step.matches_source(source));
    let build_report = |rows: &[(String, InvalidRow)]| SourceRejects {
        pipeline: step.pipeline.name.clone(),
        source: rows[0].0.clone(),
        refusal: None,
        rows: rows.iter().map(|(_, row)| row.clone()).collect(),
    };
    Ok(rows.chunk_by(|left, right| left.0 == right.0).map(build_report).collect())
}

fn print_rejects(SourceRejects { pipeline, source, refusal, rows }: &SourceRejects) {
    match refusal {
        Some(reason) if rows.is_empty() => print_line!("{pipeline}: {source} was refused\n  {reason}"),
        Some(_) => print_line!("{pipeline}: {source} was refused for these rows"),
        None => print_line!("{pipeline}: {source} was loaded without these rows"),
    }
    for InvalidRow { file, line, column, reason, raw, .. } in rows {
        let member = if file == source { String::new() } else { format!("{file}, ") };
        let column = column.as_ref().map(|column| format!(", column {column}")).unwrap_or_default();
        print_line!(
            "  {member}line {line}{column}: {reason}\n    {}",
            console::escape_control_chars(raw.trim_end(), &[])
        );
    }
}
