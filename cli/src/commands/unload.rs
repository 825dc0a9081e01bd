//! `snowchute unload`

use std::collections::BTreeSet;

use snowchute_core::Result;
use snowchute_load::{LedgerEntry, LoadOperation, OrphanedCopy, PipelineLoader};

use super::load::load_sources;
use crate::command_status::CommandStatus;
use crate::console::format_count;
use crate::global_args::GlobalArgs;
use crate::selection::{PipelineSelection, Purpose, Selection, SelectionArgs};

/// Delete the rows and stored copies of sources, and prevent them from loading again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute unload 'csv/2024/*.csv' --dry-run")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
}

pub async fn run_command(global_args: &GlobalArgs, Args { selection: args }: Args) -> Result<CommandStatus> {
    let selection = Selection::from_args(&global_args.open_project_or_default()?, &args, Purpose::Unload).await?;
    selection.archives.unload_archives(args.dry_run).await?;
    let verb = if args.dry_run { "would unload" } else { "unloaded" };
    for (router, source) in &selection.unrouted {
        if !args.dry_run {
            router.unload_source(source).await?;
        }
        print_line!("{verb} {}, which has no table", source.key);
    }
    let mut status = CommandStatus::Success;
    for PipelineSelection { loader, loads } in selection.pipelines {
        let mut entries: Vec<_> = loads.into_iter().map(|load| load.entry).collect();
        let mut visited_ids = BTreeSet::new();
        entries.retain(|entry| visited_ids.insert(entry.source_id.clone()));
        if !args.dry_run {
            snowchute_load::unload_loads(&loader, &entries).await?;
        }
        for entry in &entries {
            let row_count = if entry.has_rows() { entry.rows_loaded } else { 0 };
            print_line!(
                "{verb} {} from {}: {}",
                entry.source_name,
                loader.get_table_name(),
                format_count(row_count, "row")
            );
        }
        let write_mode = &loader.pipeline.write_mode;
        if write_mode.get_ranking().is_some() && !write_mode.retains_observations() {
            let name = &loader.pipeline.name;
            print_line!("  note: to restore the rows that these loads superseded, run `snowchute reload {name}`");
        }
        status = status.combine_status(load_orphaned_copies(&loader, &entries, args.dry_run).await?);
    }
    Ok(status)
}

/// Loads a replacement file for each of the `unloaded` loads of which `deduplicate` has skipped a copy.
async fn load_orphaned_copies(
    loader: &PipelineLoader,
    unloaded: &[LedgerEntry],
    dry_run: bool,
) -> Result<CommandStatus> {
    let mut sources = Vec::new();
    for OrphanedCopy { name, source } in loader.list_orphaned_copies(unloaded).await? {
        match source {
            Some(_) if dry_run => print_line!("would load {name}, which has the same content"),
            Some(source) => sources.push(source),
            None => {
                eprint_line!("warning: {name} had the same content, but no longer exists, so it cannot load instead")
            }
        }
    }
    if sources.is_empty() {
        return Ok(CommandStatus::Success);
    }
    print_line!("  note: files with the same content are loaded instead; to remove the content, unload them too");
    let loads = sources.iter().map(|source| (loader.get_source_bucket(), source, LoadOperation::Reload));
    Ok(load_sources(loader, loads).await.print_summary(&loader.pipeline.name))
}
