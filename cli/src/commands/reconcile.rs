//! `snowchute reconcile`

use std::sync::Arc;

use snowchute_core::{Deadline, Error, Project, Result};
use snowchute_load::{LedgerEntry, PipelineLoader, ReconcileOptions, RoutingMode};

use crate::command_status::CommandStatus;
use crate::console::format_count;
use crate::global_args::GlobalArgs;
use crate::table_filter::{build_default_loader, loads_table, select_tables};

/// Repair the ledger and receipts after the loss of a table, a ledger or the work bucket
///
/// Loads whose rows are missing from the table are removed from the ledger, so that the next sweep or `run` loads them
/// again. Loads whose rows may have been purged or deleted intentionally are only listed.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute reconcile orders --dry-run")]
pub struct Args {
    /// Pipelines to reconcile [default: all]
    #[arg(value_name = "PIPELINE")]
    pipelines: Vec<String>,
    /// Reconcile only this table, which can be one that `snowchute load` created
    #[arg(long)]
    table: Option<String>,
    /// Also reload sources whose rows may have been deleted intentionally
    #[arg(long)]
    restore_deleted: bool,
    /// Show what would change, without changing anything
    #[arg(long)]
    dry_run: bool,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    let project = global_args.open_project_or_default()?;
    project.config.select_pipelines(&args.pipelines)?;
    let (mut loaders, mut table_names) = (list_loaders(&project, &args).await?, std::collections::HashSet::new());
    loaders.retain(|loader| table_names.insert(loader.get_table_name().to_owned()));
    let (remove_verb, add_verb, repair_verb) = if args.dry_run {
        ("would remove", "would record", "would repair")
    } else {
        ("removed", "recorded", "repaired")
    };
    let options = ReconcileOptions { is_dry_run: args.dry_run, restores_deleted: args.restore_deleted };
    for loader in loaders {
        let (report, table) = (snowchute_load::reconcile_table(&loader, options).await?, loader.get_table_name());
        if report.is_table_missing {
            print_line!("{table} does not exist, and its next load creates it again");
        }
        report.removed_entries.iter().for_each(|load| {
            print_line!("{remove_verb} the ledger entry of {}, whose rows are missing from {table}", load.source_name)
        });
        report
            .missing_sources
            .iter()
            .for_each(|name| eprint_line!("warning: {name} no longer exists, so it cannot load again"));
        report
            .added_entries
            .iter()
            .for_each(|load| print_line!("{add_verb} {}, which the ledger of {table} lacked", load.source_name));
        if report.recomputes_rows {
            print_line!(
                "{} the rows of {table} from its observations",
                if args.dry_run { "would recompute" } else { "recomputed" }
            );
        }
        for child in &report.emptied_children {
            print_line!(
                "{repair_verb} the child table {child}, which had lost its rows, by reloading the sources of {table}"
            );
        }
        for name in &report.unrestored_sources {
            eprint_line!("warning: {name} could not be reloaded, so its child rows may be missing");
        }
        report_undecided_loads(table, &report.undecided);
        print_line!(
            "{table}: {repair_verb} {}",
            format_count((report.receipts_written + report.receipts_removed) as u64, "receipt")
        );
    }
    Ok(CommandStatus::Success)
}

/// Lists the selected tables. Sources are routed first, because the work bucket may have lost their claims.
async fn list_loaders(project: &Arc<Project>, args: &Args) -> Result<Vec<Arc<PipelineLoader>>> {
    let is_selected = |name: &String| args.pipelines.is_empty() || args.pipelines.contains(name);
    let (all_tables, mut loaders) = (select_tables(project, None).await?, Vec::new());
    for tables in all_tables.iter().filter(|tables| is_selected(&tables.get_pipeline().name)) {
        let Some(router) = tables.as_router() else {
            loaders.extend(tables.list_loaders().await?);
            continue;
        };
        let mode = if args.dry_run { RoutingMode::Preview } else { RoutingMode::Record };
        let mut inventory = tables.list_inventory().await?;
        router.route_pending(&mut inventory, mode, &Deadline::default(), |_, _| {}).await?;
        loaders.extend(inventory.tables.into_iter().map(|table| table.loader));
    }
    match args.table.as_deref() {
        None if all_tables.is_empty() => {
            Err(Error::Config("no pipeline has a table; specify one with `--table`".to_owned()))
        }
        None => Ok(loaders),
        Some(table) => {
            loaders.retain(|loader| loads_table(loader, table));
            if loaders.is_empty() && args.pipelines.is_empty() {
                loaders.push(build_default_loader(project, table)?);
            }
            Ok(loaders)
        }
    }
}

fn report_undecided_loads(table: &str, loads: &[LedgerEntry]) {
    const MAX_LISTED_LOADS: usize = 20;
    if loads.is_empty() {
        return;
    }
    print_line!(
        "{table} has no rows of {}, which may have been deleted intentionally:",
        format_count(loads.len() as u64, "load")
    );
    loads.iter().rev().take(MAX_LISTED_LOADS).for_each(|load| print_line!("  {}", load.source_name));
    if loads.len() > MAX_LISTED_LOADS {
        print_line!("  and {} older ones", loads.len() - MAX_LISTED_LOADS);
    }
    print_line!(
        "To load all of them again, run `snowchute reconcile --restore-deleted`; to load one, `snowchute reload NAME`"
    );
}
