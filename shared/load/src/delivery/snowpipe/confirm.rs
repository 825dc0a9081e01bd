//! Determines the result of each load that was submitted to Snowpipe. The sweep runs this.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::receipts::{Receipt, ReceiptIndex, ReceiptState, ReceiptSummary, hash_source_name};
use snowchute_core::{Deadline, Result};
use snowchute_warehouse::IngestStatus;
use snowchute_warehouse::snowflake::refresh_pipe;

use super::history::{PipeHistory, fetch_pipe_history};
use super::load_log::{LoadLogStore, MAX_CONCURRENT_LOG_READS, PipeLoad, PipedFile};
use super::publish::{MAX_RESUBMIT_AGE, can_resubmit, format_pending_prefix, publish_files};
use crate::context::LoadContext;

/// A pending file of this age that no submitted load references was orphaned by a crash.
const ORPHAN_AGE: TimeDelta = TimeDelta::days(30);

/// Implements [`DeliveryProtocol::confirm_loads`](crate::delivery::DeliveryProtocol::confirm_loads).
pub async fn confirm_loads(
    context: &LoadContext,
    logs: &LoadLogStore,
    receipts: &ReceiptIndex,
    may_resubmit: bool,
    finished_loads: &mut Vec<(String, AttemptOutcome)>,
) -> Result<usize> {
    let submitted = receipts.iter_receipts().filter(|(_, summary)| summary.state == ReceiptState::Submitted);
    let submitted: Vec<_> = submitted.map(|(name_hash, summary)| (name_hash.to_owned(), summary.clone())).collect();
    let reads =
        stream::iter(submitted).map(|(name_hash, summary)| read_submitted_loads(context, logs, name_hash, summary));
    let loads: Vec<(PipeLoad, Receipt)> = reads.buffer_unordered(MAX_CONCURRENT_LOG_READS).try_concat().await?;
    let pipe_loads: Vec<&PipeLoad> = loads.iter().map(|(load, _)| load).collect();
    let history = fetch_pipe_history(context, &pipe_loads).await?;

    let (mut unreported_files, mut pending_count) = (Vec::new(), 0);
    for (load, receipt) in &loads {
        let result = match find_ingest_result(load, &history) {
            Some(result) => result,
            None if !can_resubmit(context, load) => verify_row_count(context, load).await?,
            None => {
                let is_unreported = |file: &&PipedFile| !history.statuses.contains_key(file.get_path());
                unreported_files.extend(load.files.iter().filter(is_unreported).cloned());
                pending_count += 1;
                continue;
            }
        };
        finished_loads.push((receipt.source.clone(), finalize_load(context, load, receipt, result).await?));
    }
    if may_resubmit {
        resubmit_files(context, &unreported_files).await?;
        delete_orphans(context, &pipe_loads).await?;
    }
    history.error.map_or(Ok(pending_count), Err)
}

/// Returns the loads that a `submitted` receipt represents. Deletes the receipt if there are none.
async fn read_submitted_loads(
    context: &LoadContext,
    logs: &LoadLogStore,
    name_hash: String,
    summary: ReceiptSummary,
) -> Result<Vec<(PipeLoad, Receipt)>> {
    let (log, receipt) = futures::try_join!(
        logs.read_log_by_hash(name_hash.clone()),
        context.receipts.read_receipt(&name_hash, &summary)
    )?;
    let Some(receipt) = receipt else { return Ok(Vec::new()) };
    let is_submitted = |load: &PipeLoad| load.entry.version_hash == summary.version_hash && load.entry.has_rows();
    let loads: Vec<_> = log.loads.into_iter().filter(is_submitted).map(|load| (load, receipt.clone())).collect();
    if loads.is_empty() {
        context.receipts.remove_receipt(&name_hash, &summary.version_hash, &summary.state).await?;
    }
    Ok(loads)
}

/// Returns `None` until every file of `load` has a final status. The error is the reason to refuse the load.
fn find_ingest_result(load: &PipeLoad, history: &PipeHistory) -> Option<Result<(), String>> {
    let mut result = Ok(());
    for file in &load.files {
        match history.statuses.get(file.get_path())? {
            IngestStatus::InProgress => return None,
            IngestStatus::Loaded => {}
            IngestStatus::Failed(cause) => result = result.and(Err(format!("Snowpipe could not load it: {cause}"))),
        }
    }
    Some(result)
}

/// Compares the table's row count with the expected one, for a load that may have left the pipe's history.
async fn verify_row_count(context: &LoadContext, load: &PipeLoad) -> Result<Result<(), String>> {
    let (table, expected) = (&context.table, load.entry.rows_loaded);
    let load_id = table.dialect.quote_literal(&load.entry.load_id);
    let rows = table.query_rows(&format!("SELECT COUNT(*) FROM {} WHERE _load_id = {load_id}", table.name)).await?;
    let actual = rows.first().map_or(Ok(0), |row| row[0].parse_u64())?;
    if actual == expected {
        return Ok(Ok(()));
    }
    Ok(Err(format!("after {} days, Snowpipe has loaded {actual} of its {expected} rows", MAX_RESUBMIT_AGE.num_days())))
}

/// Replaces the `submitted` receipt of `load` with a final one, and deletes its files.
async fn finalize_load(
    context: &LoadContext,
    load: &PipeLoad,
    receipt: &Receipt,
    result: Result<(), String>,
) -> Result<AttemptOutcome> {
    let LoadContext { project, pipeline, receipts, .. } = context;
    let (name, version_hash) = (&load.entry.source_name, &load.entry.version_hash);
    let outcome = match result {
        Ok(()) => {
            receipts.write_receipt(version_hash, &ReceiptState::Loaded, receipt).await?;
            tracing::info!(event = "loaded", pipeline = pipeline.name, source = name, "Snowpipe loaded {name}");
            AttemptOutcome::Done(receipt.clone())
        }
        Err(cause) => {
            let reason = format!("{name}: {cause}. Fix the cause, then run `snowchute reload` on it");
            let (fingerprint, deadline) = (project.compute_fingerprint(pipeline).await?, Deadline::default());
            let runner = context.build_attempt_runner(&fingerprint, &deadline);
            runner.refuse_source(name, version_hash, &fingerprint, reason).await?
        }
    };
    let (pending_keys, published_keys): (Vec<_>, Vec<_>) =
        load.files.iter().map(|file| (file.pending_key.clone(), file.published_key.clone())).unzip();
    // Pending copies are deleted first, so that no process can publish them again.
    project.work_bucket.delete_objects(pending_keys).await?;
    project.work_bucket.delete_objects(published_keys).await?;
    receipts.remove_receipt(&hash_source_name(name), version_hash, &ReceiptState::Submitted).await?;
    Ok(outcome)
}

async fn resubmit_files(context: &LoadContext, files: &[PipedFile]) -> Result<()> {
    // Publishing again also updates a file's modification time, and REFRESH covers only the last seven days.
    publish_files(context, files).await?;
    if context.pipeline.auto_ingest {
        for pipe in BTreeSet::from_iter(files.iter().map(|file| &file.pipe)) {
            context.table.execute_plan(&[refresh_pipe(pipe)]).await?;
        }
    }
    Ok(())
}

async fn delete_orphans(context: &LoadContext, submitted_loads: &[&PipeLoad]) -> Result<()> {
    let (work_bucket, now) = (&context.project.work_bucket, context.get_time());
    let referenced_keys: BTreeSet<&String> =
        submitted_loads.iter().flat_map(|load| &load.files).map(|file| &file.pending_key).collect();
    let mut files = work_bucket.list_objects(&format_pending_prefix(context)).await?;
    files.retain(|file| now - file.time > ORPHAN_AGE && !referenced_keys.contains(&file.key));
    work_bucket.delete_objects(Vec::from_iter(files.into_iter().map(|file| file.key))).await
}
