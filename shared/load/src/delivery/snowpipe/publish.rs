//! Moves the files of logged loads to their pipes, and tracks whether a pipe may still be ingesting them.

use chrono::TimeDelta;
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::receipts::ReceiptState;
use snowchute_core::{Error, Result};

use super::load_log::{LoadLog, PipeLoad, PipedFile};
use crate::context::LoadContext;
use crate::delivery::protocol::build_recorded_outcome;
use crate::ledger::{LedgerEntry, LedgerEntryKind};

/// After this age, a file may have left the pipe's load history, and resubmitting it would load it twice.
pub const MAX_RESUBMIT_AGE: TimeDelta = TimeDelta::days(13);

/// Returns the prefix that conversions write to. No pipe reads it.
pub fn format_pending_prefix(context: &LoadContext) -> String {
    format!("pipes/v1/held/{}/", context.table.destination)
}

pub fn can_resubmit(context: &LoadContext, load: &PipeLoad) -> bool {
    context.get_time() - load.entry.committed_at < MAX_RESUBMIT_AGE
}

/// Publishes the files of `load` if that is still safe, and returns its outcome.
pub async fn resume_load(context: &LoadContext, load: &PipeLoad) -> Result<AttemptOutcome> {
    if load.entry.kind != LedgerEntryKind::Loaded || load.files.is_empty() {
        return Ok(build_recorded_outcome(&load.entry));
    }
    if can_resubmit(context, load) {
        publish_files(context, &load.files).await?;
    }
    Ok(AttemptOutcome::Submitted(load.entry.to_receipt()))
}

/// Publishes the versions in `log`, other than `source_id`, that have no final receipt. A version that was logged just
/// before a crash and then overwritten would otherwise never be published.
pub async fn resume_other_versions(context: &LoadContext, log: &LoadLog, source_id: &str) -> Result<()> {
    let mut versions: Vec<&PipeLoad> =
        log.loads.iter().filter(|load| load.entry.source_id != source_id && load.entry.has_rows()).collect();
    let Some(first) = versions.first() else { return Ok(()) };
    let receipts = context.receipts.list_source_receipts(&first.entry.source_name).await?;
    versions.retain(|load| receipts.find_final_receipt(&load.entry.version_hash, "").is_none());
    for load in versions {
        if let AttemptOutcome::Submitted(receipt) = resume_load(context, load).await? {
            context.receipts.write_receipt(&load.entry.version_hash, &ReceiptState::Submitted, &receipt).await?;
        }
    }
    Ok(())
}

/// Copies `files` to their pipes' prefixes, and submits them unless `auto_ingest` is set.
pub async fn publish_files(context: &LoadContext, files: &[PipedFile]) -> Result<()> {
    let (work_bucket, mut published) = (&context.project.work_bucket, Vec::new());
    for file in files {
        // A pending file is deleted only after the pipe has finished with it.
        if work_bucket.head_object(&file.pending_key).await?.is_some() {
            work_bucket.copy_object(&file.pending_key, &file.published_key).await?;
            published.push(file);
        }
    }
    let pipe_api = context.table.warehouse.get_pipe_api().filter(|_| !context.pipeline.auto_ingest);
    let Some(pipe_api) = pipe_api else { return Ok(()) };
    for files in Vec::from_iter(published.chunk_by(|left, right| left.pipe == right.pipe)) {
        let paths: Vec<String> = files.iter().map(|file| file.get_path().to_owned()).collect();
        pipe_api.submit_files(&files[0].pipe, &paths).await?;
    }
    Ok(())
}

/// Returns whether a pipe may still add rows of `load`, which is so until a sweep has confirmed it.
pub async fn is_ingest_pending(context: &LoadContext, load: &PipeLoad) -> Result<bool> {
    match load.files.first() {
        Some(file) => Ok(context.project.work_bucket.head_object(&file.pending_key).await?.is_some()),
        None => Ok(false),
    }
}

/// Deletes the rows of those `entries` that are in `log`. Fails if a pipe may still be ingesting one of them.
pub async fn delete_piped_rows(context: &LoadContext, log: &LoadLog, entries: &[LedgerEntry]) -> Result<()> {
    let is_selected =
        |load: &&PipeLoad| load.entry.has_rows() && entries.iter().any(|entry| entry.load_id == load.entry.load_id);
    let loads: Vec<&PipeLoad> = log.loads.iter().filter(is_selected).collect();
    for load in &loads {
        if is_ingest_pending(context, load).await? {
            let name = &load.entry.source_name;
            return Err(Error::Retryable(format!(
                "Snowpipe may still be loading {name}; `snowchute run` waits for it"
            )));
        }
    }
    let statements = context.table.delete_rows(loads.iter().map(|load| &load.entry));
    if statements.is_empty() { Ok(()) } else { Ok(context.table.execute_plan(&statements).await?) }
}
