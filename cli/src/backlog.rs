//! Loads or previews the pending sources of one pipeline, for `snowchute run`.

use std::time::Duration;

use snowchute_config::Pipeline;
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::directory::find_source;
use snowchute_core::receipts::{ReceiptState, hash_source_name};
use snowchute_core::sweep::SourceInventory;
use snowchute_core::{Deadline, Error, ReceiptStore, Result};
use snowchute_load::{PipelineInventory, PipelineLoader, PipelineTables, RoutingMode, TableInventory};

use crate::command_status::CommandStatus;
use crate::console::format_count;
use crate::progress::{Operation, ProgressReporter, describe_rows, print_notes};

/// The delays between polls. Snowpipe usually loads within a minute, and its history endpoint is rate limited.
const SNOWPIPE_POLL_DELAYS_SECS: [u64; 9] = [0, 1, 2, 4, 8, 15, 30, 30, 30];

const MAX_LISTED_REFUSALS: usize = 10;

/// The sources of a pipeline that are not loaded.
struct Backlog {
    inventory: PipelineInventory,
    /// The keys of the pending sources of each table of `inventory`.
    pending_keys: Vec<Vec<String>>,
    /// The number of sources that an earlier run refused and this run does not retry.
    refused_count: u64,
    /// The results of the sources that this run could not route to a table.
    unrouted_results: Vec<(String, Result<AttemptOutcome>)>,
}

impl Backlog {
    /// Lists and routes the pending sources, and prints the refusals that will not be retried.
    async fn read_backlog(tables: &PipelineTables, mode: RoutingMode) -> Result<Self> {
        let (project, pipeline, deadline) = (tables.get_project(), tables.get_pipeline(), Deadline::default());
        let (mut inventory, fingerprint) =
            (tables.list_inventory().await?, project.compute_fingerprint(pipeline).await?);
        let routing = tables.as_router().map(|router| (&inventory.unrouted, &router.receipts));
        let steps = Vec::from_iter(
            inventory.tables.iter().map(|table| (&table.inventory, &table.loader.receipts)).chain(routing),
        );
        let is_unmatched =
            steps.iter().all(|(inventory, _)| inventory.sources.is_empty()) && pipeline.get_sftp().is_none();
        if let Some(glob) = pipeline.get_glob().filter(|_| is_unmatched) {
            eprint_line!(
                "{}: nothing in {} matches {glob}",
                pipeline.name,
                project.get_source_bucket(pipeline).get_location()
            );
        }
        let (refused_count, mut unrouted_results) = (report_refusals(pipeline, steps, &fingerprint).await?, Vec::new());
        if let Some(router) = tables.as_router() {
            let collect_result =
                |key: &str, result: &Result<_>| unrouted_results.push((key.to_owned(), result.clone()));
            let result = router.route_pending(&mut inventory, mode, &deadline, collect_result).await;
            unrouted_results.extend(result.err().map(|error| (String::new(), Err(error))));
        }
        let list_pending_keys = |TableInventory { loader, inventory }: &TableInventory| {
            let runner = loader.build_attempt_runner(&fingerprint, &deadline);
            inventory.iter_pending(&runner).map(|source| source.key.clone()).collect()
        };
        let pending_keys = inventory.tables.iter().map(list_pending_keys).collect();
        Ok(Self { inventory, pending_keys, refused_count, unrouted_results })
    }
}

pub async fn load_pending_sources(tables: &PipelineTables) -> CommandStatus {
    let name = &tables.get_pipeline().name;
    let Backlog { mut inventory, pending_keys, refused_count, unrouted_results } =
        match Backlog::read_backlog(tables, RoutingMode::Record).await {
            Ok(backlog) => backlog,
            Err(error) => {
                eprint_line!("error: {name}: {error}");
                return CommandStatus::Failure;
            }
        };
    let destination = match tables {
        PipelineTables::Fixed(loader) => loader.get_table_name().to_owned(),
        PipelineTables::Routed(_) => {
            format_count(pending_keys.iter().filter(|keys| !keys.is_empty()).count() as u64, "table")
        }
    };
    let total = pending_keys.iter().map(Vec::len).sum::<usize>() + unrouted_results.len();
    let mut reporter = ProgressReporter::new(Operation::Load(&destination), Some(total));
    reporter.refused_count = refused_count;
    unrouted_results.iter().for_each(|(key, result)| reporter.report_outcome(key, result));
    let report_outcome = |loader: &PipelineLoader, key: &str, result: &Result<_>| {
        reporter.report_outcome(&format_load(loader, key), result)
    };
    let sweep_result = tables.sweep_inventory(&mut inventory, &Deadline::default(), report_outcome).await;
    if let Err(error) = sweep_result.and(wait_for_snowpipe(&inventory, &mut reporter).await) {
        reporter.report_error(&error);
    }
    reporter.print_summary(name)
}

/// Returns `key`, with the name of the table if the pipeline has several.
fn format_load(loader: &PipelineLoader, key: &str) -> String {
    if loader.pipeline.routing.is_some() { format!("{key} ({})", loader.get_table_name()) } else { key.to_owned() }
}

/// Prints the reasons of the refusals in `steps` that remain valid under `fingerprint`, and returns their number.
pub async fn report_refusals<'a>(
    pipeline: &Pipeline,
    steps: impl IntoIterator<Item = (&'a SourceInventory, &'a ReceiptStore)>,
    fingerprint: &str,
) -> Result<u64> {
    let (state, mut refusals) = (ReceiptState::Refused(fingerprint.to_owned()), Vec::new());
    for (inventory, receipts) in steps {
        for source in &inventory.sources {
            let refusal = inventory.find_final_receipt(source, fingerprint).filter(|summary| summary.state == state);
            refusals.extend(refusal.map(|summary| (&source.key, summary, receipts)));
        }
    }
    if !refusals.is_empty() {
        eprint_line!(
            "{}: {} refused before. Correct or remove the source, change the config, or retry with `snowchute reload`",
            pipeline.name,
            format_count(refusals.len() as u64, "source")
        );
    }
    for (key, summary, receipts) in refusals.iter().rev().take(MAX_LISTED_REFUSALS) {
        let reason = receipts.read_receipt(&hash_source_name(key), summary).await?.and_then(|receipt| receipt.reason);
        eprint_line!("  {}", reason.as_ref().unwrap_or(key));
    }
    Ok(refusals.len() as u64)
}

async fn wait_for_snowpipe(inventory: &PipelineInventory, reporter: &mut ProgressReporter<'_>) -> Result<()> {
    let mut loaders =
        Vec::from_iter(inventory.tables.iter().map(|table| &table.loader).filter(|loader| loader.uses_snowpipe()));
    for secs in SNOWPIPE_POLL_DELAYS_SECS {
        if loaders.is_empty() {
            break;
        }
        tokio::time::sleep(Duration::from_secs(secs)).await;
        let mut unconfirmed_count = 0;
        for loader in std::mem::take(&mut loaders) {
            let mut report_outcome =
                |key: &str, result: &Result<_>| reporter.report_outcome(&format_load(loader, key), result);
            let receipts = loader.receipts.build_index().await?;
            let load_count = loader.confirm_submitted_loads(&receipts, false, &mut report_outcome).await?;
            unconfirmed_count += load_count as u64;
            loaders.extend((load_count > 0).then_some(loader));
        }
        reporter.submitted_count = unconfirmed_count;
    }
    match reporter.submitted_count {
        0 => Ok(()),
        load_count => {
            Err(Error::Retryable(format!("Snowpipe has not yet confirmed {}", format_count(load_count, "load"))))
        }
    }
}

pub async fn preview_loads(tables: &PipelineTables) -> Result<CommandStatus> {
    let Backlog { inventory, pending_keys, refused_count, unrouted_results } =
        Backlog::read_backlog(tables, RoutingMode::Preview).await?;
    let (mut status, mut has_shown_sql) = (CommandStatus::from_failure(refused_count > 0), false);
    for (_, result) in unrouted_results {
        if let AttemptOutcome::Refused(reason) = result? {
            eprint_line!("would refuse: {reason}");
            status = CommandStatus::Failure;
        }
    }
    if tables.as_router().is_some() && pending_keys.iter().all(Vec::is_empty) {
        print_line!("{}: 0 sources to load", tables.get_pipeline().name);
    }
    for (TableInventory { loader, .. }, keys) in inventory.tables.iter().zip(pending_keys) {
        if tables.as_router().is_none() || !keys.is_empty() {
            status = status.combine_status(preview_table(loader, keys, &mut has_shown_sql).await?);
        }
    }
    Ok(status)
}

async fn preview_table(
    loader: &PipelineLoader,
    pending_keys: Vec<String>,
    has_shown_sql: &mut bool,
) -> Result<CommandStatus> {
    let mut status = CommandStatus::Success;
    print_line!(
        "{}: {} to load into {}",
        loader.pipeline.name,
        format_count(pending_keys.len() as u64, "source"),
        loader.get_table_name()
    );
    for key in pending_keys {
        let Some(source) = find_source(loader.get_source_bucket(), &loader.pipeline, &key).await? else {
            continue;
        };
        match snowchute_load::plan_dry_run(loader, &source).await {
            Ok(preview) => {
                print_line!("would load {key}: {}", describe_rows(&preview.receipt));
                print_notes(&preview.receipt);
                if !*has_shown_sql {
                    preview.sql.iter().for_each(|statement| print_line!("  {statement};"));
                    *has_shown_sql = !preview.sql.is_empty();
                }
            }
            Err(refusal @ Error::Refused { .. }) => {
                eprint_line!("would refuse: {refusal}");
                status = CommandStatus::Failure;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(status)
}
