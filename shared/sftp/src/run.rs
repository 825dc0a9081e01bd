//! Runs one fetch: lists the server, copies the versions that the mirror lacks, and records the result.

use chrono::SubsecRound;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, future};
use snowchute_config::{Pipeline, SftpSource};
use snowchute_core::storage::{Mirror, RemoteVersion};
use snowchute_core::{Deadline, Error, Project, Result};

use crate::client::Client;
use crate::download::Downloader;
use crate::error::SftpError;
use crate::listing::{Listing, list_files};
use crate::run_state::{RunState, RunStatus, is_due_at_sweep};

const MAX_QUOTED_ITEMS: usize = 3;

/// Why a fetch was requested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetchTrigger {
    /// The pipeline's timer, or a command.
    Timer,
    /// The sweep timer, which fetches only if the last run is unfinished or a slot was missed.
    Sweep,
    /// `--full-refresh`, which also restores the copies that were deleted.
    FullRefresh,
}

/// The result of a fetch in which nothing failed.
#[derive(Debug, Default)]
pub struct FetchSummary {
    /// The number of remote files that match the glob, including those that were copied before.
    pub match_count: usize,
    pub copied_count: usize,
    /// The files that may still be growing. The next sweep fetches them.
    pub waiting_names: Vec<String>,
}

/// Copies the new versions of the files of `source`, which belongs to `pipeline`. A file that fails does not stop the
/// others. It is safe to repeat, to cancel, and to call concurrently.
pub async fn fetch_files(
    project: &Project,
    pipeline: &Pipeline,
    source: &SftpSource,
    trigger: FetchTrigger,
    deadline: &Deadline,
) -> Result<FetchSummary> {
    let result = Run { project, pipeline, source, trigger }.run_if_due(deadline).await;
    result.inspect_err(|error| {
        if !matches!(error, Error::Cancelled | Error::Config(_)) {
            tracing::error!(event = "fetch_failed", pipeline = pipeline.name, "{error}");
        }
    })
}

struct Run<'a> {
    project: &'a Project,
    pipeline: &'a Pipeline,
    source: &'a SftpSource,
    trigger: FetchTrigger,
}

impl Run<'_> {
    async fn run_if_due(&self, deadline: &Deadline) -> Result<FetchSummary> {
        let (work_bucket, started_at) = (&self.project.work_bucket, self.project.clock.get_time().trunc_subsecs(0));
        let (previous, schedule) = (RunState::read_state(work_bucket, self.source).await?, &self.pipeline.schedule);
        if self.trigger == FetchTrigger::Sweep && !is_due_at_sweep(previous.as_ref(), schedule.as_ref(), started_at) {
            return Ok(FetchSummary::default());
        }
        let last_complete_start = previous.and_then(|previous| previous.last_complete_start);
        let mut state = RunState { started_at, status: RunStatus::Started, reason: String::new(), last_complete_start };
        state.write_state(work_bucket, self.source).await?;
        let result = deadline.run_with_deadline(self.copy_new_versions()).await.map_err(|error| match error {
            Error::Cancelled | Error::Config(_) => error,
            error => Error::from_source(&self.source.host, error),
        });
        match &result {
            Ok(summary) if summary.waiting_names.is_empty() => {
                (state.status, state.last_complete_start) = (RunStatus::Complete, Some(started_at));
            }
            Ok(summary) => {
                let reason = format!("waiting for files to stop changing: {}", summarize_items(&summary.waiting_names));
                tracing::warn!(event = "fetch_paused", pipeline = self.pipeline.name, "{reason}");
                (state.status, state.reason) = (RunStatus::Paused, reason);
            }
            Err(error @ Error::Cancelled) => (state.status, state.reason) = (RunStatus::Paused, error.to_string()),
            Err(error) => (state.status, state.reason) = (RunStatus::Failed, error.to_string()),
        }
        state.write_state(work_bucket, self.source).await?;
        result
    }

    async fn copy_new_versions(&self) -> Result<FetchSummary> {
        let Self { project, pipeline, source, .. } = *self;
        let client = Client::from_source(source, &*project.secrets).await?;
        let mirror = Mirror::new(&project.work_bucket, &source.mirror_id);
        let Listing { mut files, mut failures } = list_files(&client).await?;
        let downloader = Downloader::new(&client, &mirror, project.clock.get_time());
        let mut summary = FetchSummary { match_count: files.len(), ..FetchSummary::default() };
        files.retain(|file| pipeline.is_recent(file.get_modified_time()));
        if self.trigger != FetchTrigger::FullRefresh {
            files = select_new_versions(&mirror, source, files).await?;
        }
        let (mut pending, mut in_flight) = (files.iter(), FuturesUnordered::new());
        loop {
            for version in pending.by_ref().take(source.request.concurrency - in_flight.len()) {
                in_flight.push(future::join(future::ready(version), downloader.copy_file(version)));
            }
            let Some((version, result)) = in_flight.next().await else { break };
            match result {
                Ok(()) => {
                    summary.copied_count += 1;
                    let (pipeline, source, bytes) = (&pipeline.name, &version.name, version.size);
                    tracing::info!(event = "fetched", pipeline, source, bytes, "fetched {source}");
                }
                Err(SftpError::Changed) => summary.waiting_names.push(version.name.clone()),
                // The file was renamed or deleted after the listing.
                Err(SftpError::NotFound) => {}
                Err(SftpError::Fatal(error)) => return Err(error),
                Err(error) => failures.push(error.into_path_error(&source.to_remote_path(&version.name))),
            }
        }
        mirror.delete_abandoned_copies().await?;
        if failures.is_empty() { Ok(summary) } else { Err(Error::Retryable(summarize_items(&failures))) }
    }
}

/// Returns the `files` whose version is not the one that `mirror` recorded last.
pub async fn select_new_versions(
    mirror: &Mirror,
    source: &SftpSource,
    mut files: Vec<RemoteVersion>,
) -> Result<Vec<RemoteVersion>> {
    let entries = mirror.list_entries(source.glob.get_directory_prefix()).await?;
    files.retain(|file| entries.get(&file.name).is_none_or(|entry| entry.version != *file));
    Ok(files)
}

fn summarize_items(items: &[impl ToString]) -> String {
    let quoted = items.iter().take(MAX_QUOTED_ITEMS).map(ToString::to_string).collect::<Vec<_>>().join("; ");
    match items.len().saturating_sub(MAX_QUOTED_ITEMS) {
        0 => quoted,
        omitted_count => format!("{quoted}; and {omitted_count} more"),
    }
}
