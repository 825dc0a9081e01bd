//! `snowchute reload`

use std::collections::{BTreeMap, BTreeSet};

use snowchute_config::WriteMode;
use snowchute_core::directory::find_source;
use snowchute_core::{Error, ObjectVersion, Result};
use snowchute_load::{LedgerEntryKind, LoadOperation};

use super::load::load_sources;
use crate::command_status::CommandStatus;
use crate::global_args::GlobalArgs;
use crate::selection::{PipelineSelection, Purpose, SelectedLoad, Selection, SelectionArgs};

/// Load sources again, replacing the rows that were loaded from them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute reload csv/2024/orders.csv --dry-run")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Change the table's stored write mode and its options, such as `key`, to those of the pipeline
    #[arg(long)]
    change_mode: bool,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    if args.change_mode {
        // Only entire pipelines are accepted. Every source must be reloaded, because the old mode retained different
        // rows.
        global_args.read_config()?.select_pipelines(&args.selection.selectors)?;
    }
    let selection =
        Selection::from_args(&global_args.open_project_or_default()?, &args.selection, Purpose::Reload).await?;
    let mut status = selection.archives.reload_archives(args.selection.dry_run).await?;
    for reason in &selection.refusals {
        eprint_line!("{}: {reason}", if args.selection.dry_run { "would refuse" } else { "refused" });
        status = CommandStatus::Failure;
    }
    for pipeline in &selection.pipelines {
        status = status.combine_status(reload_pipeline(pipeline, &args).await?);
    }
    Ok(status)
}

async fn reload_pipeline(selection: &PipelineSelection, args: &Args) -> Result<CommandStatus> {
    let loader = &selection.loader;
    if !loader.pipeline.has_sources() {
        let message = "no pipeline defines how to read this table's files; use `snowchute load --again`";
        return Err(Error::Config(message.to_owned()));
    }
    let ReloadPlan { sources, has_missing_source } = plan_reload(selection).await?;
    if args.selection.dry_run {
        sources
            .iter()
            .for_each(|(source, _)| print_line!("would reload {} into {}", source.name, loader.get_table_name()));
        return Ok(CommandStatus::from_failure(has_missing_source));
    }
    if args.change_mode {
        loader.change_write_settings().await?;
    }
    let loads = sources.iter().map(|(source, operation)| (loader.get_source_bucket(), source, *operation));
    let reporter = load_sources(loader, loads).await;
    let status = CommandStatus::from_failure(has_missing_source || reporter.waiting_count > 0);
    Ok(status.combine_status(reporter.print_summary(&loader.pipeline.name)))
}

struct ReloadPlan {
    /// The current version of each source, in the order in which to load them.
    sources: Vec<(ObjectVersion, LoadOperation)>,
    has_missing_source: bool,
}

/// Finds the sources of the selected loads, and prints an error for each one that no longer exists.
async fn plan_reload(PipelineSelection { loader, loads }: &PipelineSelection) -> Result<ReloadPlan> {
    let (pipeline, bucket) = (&loader.pipeline, loader.get_source_bucket());
    // A tombstone is removed only if its source was named explicitly.
    let tombstones = loads.iter().filter(|load| load.entry.kind == LedgerEntryKind::Unloaded && !load.is_explicit);
    let tombstoned_ids: BTreeSet<_> = tombstones.map(|load| &load.entry.source_id).collect();
    let mut operations = BTreeMap::new();
    for SelectedLoad { entry, is_explicit } in loads {
        if tombstoned_ids.contains(&entry.source_id) {
            continue;
        }
        let name = pipeline.resolve_source_name(&entry.source_name);
        let operation = operations.entry(name).or_insert(LoadOperation::Reload);
        if *is_explicit {
            *operation = LoadOperation::Correct;
        }
    }
    let mut plan = ReloadPlan { sources: Vec::new(), has_missing_source: false };
    for (name, operation) in operations {
        match find_source(bucket, pipeline, &name).await? {
            Some(source) if tombstoned_ids.contains(&source.compute_id()) => {}
            Some(source) => plan.sources.push((source, operation)),
            None => {
                eprint_line!("error: {name} is no longer in {}, so its rows are unchanged", bucket.get_location());
                plan.has_missing_source = true;
            }
        }
    }
    plan.sources.sort_by_key(|(source, _)| source.time);
    let loads_newest_first = match pipeline.write_mode {
        WriteMode::Append { .. } => false,
        // This order restores an older row for a key that the newer source no longer has.
        WriteMode::Replace { .. } | WriteMode::Merge { .. } | WriteMode::Scd2 { .. } => !pipeline.has_hooks(),
    };
    if loads_newest_first {
        plan.sources.reverse();
    }
    Ok(plan)
}
