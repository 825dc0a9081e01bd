//! Queries the status of submitted files within Snowpipe's rate limit, which allows only a few scans of each record.
//!
//! Recent events come from the report, which has no such limit. A scan covers only the time since the previous scan
//! for the same files, which is stored in the work bucket. That record is a cache: losing it costs one longer scan.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use snowchute_core::{Error, Result};
use snowchute_warehouse::{IngestStatus, PipeApi, RECENT_HISTORY_WINDOW, WarehouseError};

use super::load_log::PipeLoad;
use super::publish::MAX_RESUBMIT_AGE;
use crate::context::LoadContext;

/// The tolerance for this process's clock being ahead of Snowflake's.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(10);
/// The maximum age of the events that are read from the report. It is less than [`RECENT_HISTORY_WINDOW`].
const REPORT_WINDOW: TimeDelta = RECENT_HISTORY_WINDOW.checked_sub(&TimeDelta::minutes(1)).expect("a small duration");
/// The report is documented only for files that were submitted by REST, so auto-ingested files are scanned earlier.
const FIRST_AUTO_INGEST_SCAN_DELAY: TimeDelta = TimeDelta::minutes(1);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct FileProgress {
    submitted_at: DateTime<Utc>,
    scanned_until: DateTime<Utc>,
    status: Option<IngestStatus>,
}

impl FileProgress {
    fn is_pending(&self) -> bool {
        matches!(self.status, None | Some(IngestStatus::InProgress))
    }
}

/// The progress of each file, by its path relative to the pipe's prefix.
type PipeProgress = BTreeMap<String, FileProgress>;

#[derive(Default)]
pub struct PipeHistory {
    /// The status of each file, by path. A file that no pipe has reported is absent.
    pub statuses: HashMap<String, IngestStatus>,
    /// The error that prevented some statuses from being read. Throttling is not an error.
    pub error: Option<Error>,
}

/// Returns the status of each file of `pipe_loads`, and stores how far their pipes have been scanned.
pub async fn fetch_pipe_history(context: &LoadContext, pipe_loads: &[&PipeLoad]) -> Result<PipeHistory> {
    let mut history = PipeHistory::default();
    let Some(pipe_api) = context.table.warehouse.get_pipe_api().filter(|_| !pipe_loads.is_empty()) else {
        return Ok(history);
    };
    let (work_bucket, key) =
        (&context.project.work_bucket, format!("pipes/v1/scans/{}.json", context.table.destination));
    let stored: BTreeMap<String, PipeProgress> = work_bucket.get_json(&key).await?.unwrap_or_default();
    let mut progress = BTreeMap::<String, PipeProgress>::new();
    for pipe_load in pipe_loads {
        let submitted_at = pipe_load.entry.committed_at;
        for file in &pipe_load.files {
            let stored_progress = stored.get(&file.pipe).and_then(|files| files.get(file.get_path())).cloned();
            let initial = FileProgress { submitted_at, scanned_until: submitted_at, status: None };
            progress
                .entry(file.pipe.clone())
                .or_default()
                .insert(file.get_path().to_owned(), stored_progress.unwrap_or(initial));
        }
    }
    for (pipe, files) in &mut progress {
        match update_progress(pipe_api, pipe, files, context.pipeline.auto_ingest, context.get_time()).await {
            Ok(()) | Err(WarehouseError::LockTimeout(_)) => {}
            Err(error) => history.error = Some(error.into()),
        }
    }
    let iter_files = || progress.values().flatten();
    history.statuses = iter_files().filter_map(|(path, file)| Some((path.clone(), file.status.clone()?))).collect();
    match iter_files().any(|(_, file)| file.is_pending()) {
        true if progress != stored => work_bucket.put_json(&key, &progress).await?,
        false if !stored.is_empty() => work_bucket.delete_object(&key).await?,
        _ => {}
    }
    Ok(history)
}

async fn update_progress(
    pipe_api: &dyn PipeApi,
    pipe: &str,
    files: &mut PipeProgress,
    is_auto_ingest: bool,
    now: DateTime<Utc>,
) -> Result<(), WarehouseError> {
    if files.values().any(FileProgress::is_pending) {
        record_statuses(files, pipe_api.fetch_history(pipe, now - REPORT_WINDOW).await?);
    }
    let min_interval = if is_auto_ingest { FIRST_AUTO_INGEST_SCAN_DELAY } else { REPORT_WINDOW };
    // The interval doubles with each scan, up to the report's window.
    let is_scan_due = |file: &FileProgress| {
        now - file.scanned_until >= (file.scanned_until - file.submitted_at).clamp(min_interval, REPORT_WINDOW)
    };
    let due = files.values().filter(|file| file.is_pending() && is_scan_due(file));
    let Some(oldest) = due.map(|file| file.scanned_until).min() else { return Ok(()) };
    record_statuses(files, pipe_api.fetch_history(pipe, oldest.max(now - MAX_RESUBMIT_AGE) - CLOCK_SKEW).await?);
    files.values_mut().filter(|file| file.scanned_until >= oldest).for_each(|file| file.scanned_until = now);
    Ok(())
}

fn record_statuses(files: &mut PipeProgress, events: Vec<(String, IngestStatus)>) {
    for (path, status) in events {
        if let Some(file) = files.get_mut(&path).filter(|file| file.is_pending()) {
            file.status = Some(status);
        }
    }
}
