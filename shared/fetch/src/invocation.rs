//! One invocation for one pipeline: runs the due slots in order, logs their results and deletes abandoned runs.

use chrono::{DateTime, Utc};
use snowchute_config::template::format_slot;
use snowchute_core::feeds::get_state_prefix;
use snowchute_core::{Deadline, Error, Project, Result};
use tracing::Instrument;

use crate::auth::token_provider::TokenProvider;
use crate::error::FetchError;
use crate::feed::Feed;
use crate::http::client::Client;
use crate::run::options::FetchOptions;
use crate::run::slot_run::{RunSummary, SlotRun};
use crate::run::start::RunStart;
use crate::scheduler::{STALE_AFTER, Scheduler, SlotSelection, find_first_expired_slot};
use crate::state::feed_state::FeedState;
use crate::state::pause::PauseStore;
use crate::state::slot_manifests::SlotManifests;
use crate::state::unfinished_run::UnfinishedRun;

/// The result of an invocation in which no slot failed.
#[derive(Debug, Default)]
pub struct FetchSummary {
    pub response_count: usize,
    /// Whether the server requested a long delay. A later invocation resumes the run.
    pub is_paused: bool,
    /// Describes the `for_each` values that failed within `max_failed`, for the last slot that had any.
    pub failure_summary: Option<String>,
}

pub struct Invocation<'a> {
    project: &'a Project,
    token_provider: &'a TokenProvider,
    feed: Feed<'a>,
    options: &'a FetchOptions,
    deadline: &'a Deadline,
    summary: FetchSummary,
    first_error: Option<Error>,
}

impl<'a> Invocation<'a> {
    pub fn new(
        project: &'a Project,
        token_provider: &'a TokenProvider,
        feed: Feed<'a>,
        options: &'a FetchOptions,
        deadline: &'a Deadline,
    ) -> Self {
        Self { project, token_provider, feed, options, deadline, summary: FetchSummary::default(), first_error: None }
    }

    /// Runs the due slots, and returns the first error if any of them failed.
    pub async fn run_selection(mut self, selection: SlotSelection) -> Result<FetchSummary> {
        let span = tracing::info_span!("fetch", pipeline = self.feed.pipeline.name);
        if let Err(error) = self.run_due_slots(selection).instrument(span).await {
            self.record_failure(None, error);
        }
        self.first_error.map_or(Ok(self.summary), Err)
    }

    async fn run_due_slots(&mut self, selection: SlotSelection) -> Result<()> {
        let Self { project, feed, options, deadline, .. } = *self;
        let variant = &options.compute_variant();
        let mut feed_state = FeedState::read_for_feed(&project.work_bucket, feed).await?;
        let due_slots = self.list_due_slots(selection, &feed_state, variant).await?;
        let client = &Client::new(project, feed.fetch, &project.work_bucket, self.token_provider, deadline)?;
        let feed_pause = PauseStore::new(&project.work_bucket, &get_state_prefix(feed.id));
        let pause = client.rate_limiter.connection_pause.as_ref().unwrap_or(&feed_pause);
        if options.ends_pause {
            futures::try_join!(feed_pause.delete_pause(), pause.delete_pause())?;
        }
        // The rate limiter itself reads the pause of a connection, before each request.
        if let Some(retry_after) = feed_pause.read_pause().await?.filter(|_| !due_slots.is_empty()) {
            client.rate_limiter.apply_retry_after(retry_after);
        }
        for slot in due_slots {
            if deadline.has_expired() {
                return Err(Error::Cancelled);
            }
            let start = RunStart::read_for_slot(project, &feed_state, slot, variant, options.full_refresh).await?;
            let generation = start.manifests.generation.clone();
            let attempt_count = feed_state.find_unfinished_run(slot, variant).map_or(0, |run| run.state.attempt_count);
            let run = SlotRun { project, feed, client, options, deadline, slot, variant, attempt_count };
            match run.run_slot(start).await {
                Ok(run_summary) => {
                    feed_state.stored_slots.extend(run_summary.has_manifest.then_some((slot, generation)));
                    self.report_run(slot, run_summary);
                }
                Err(FetchError::RateLimited(_)) => {}
                Err(error) => self.record_failure(Some(slot), error.into()),
            }
            if let Some(retry_after) = client.rate_limiter.get_pending_delay() {
                pause.extend_pause(&retry_after).await?;
                let (pipeline, slot) = (&feed.pipeline.name, format_slot(slot));
                tracing::warn!(event = "fetch_paused", pipeline, slot, "{retry_after}");
                self.summary.is_paused = true;
                break;
            }
        }
        self.delete_abandoned_runs(&feed_state).await
    }

    async fn list_due_slots(
        &self,
        selection: SlotSelection,
        feed_state: &FeedState<'_>,
        variant: &str,
    ) -> Result<Vec<DateTime<Utc>>> {
        let first_slot = match selection {
            SlotSelection::Timer(time) | SlotSelection::Sweep(time) if variant.is_empty() => {
                self.read_first_scheduled_slot(time, feed_state).await?
            }
            _ => None,
        };
        let (clock, is_full_refresh) = (&self.project.clock, self.options.full_refresh);
        Scheduler { feed_state, clock, variant, is_full_refresh, first_slot }.list_due_slots(selection)
    }

    /// Returns the first slot for which the schedule ever fired, and stores it on first use. Earlier slots do not count
    /// as missed, even after a backfill. Logs a warning if a missed slot is beyond `catch_up`.
    async fn read_first_scheduled_slot(
        &self,
        time: Option<DateTime<Utc>>,
        feed_state: &FeedState<'_>,
    ) -> Result<Option<DateTime<Utc>>> {
        let (work_bucket, now) = (&self.project.work_bucket, self.project.clock.get_time());
        let schedule = self.feed.pipeline.schedule.as_ref().filter(|_| self.feed.fetch.depends_on_slot());
        let latest_slot = schedule.and_then(|schedule| schedule.find_latest_slot(time.unwrap_or(now).min(now)));
        let Some(latest_slot) = latest_slot else { return Ok(None) };
        let key = format!("{}since.json", get_state_prefix(self.feed.id));
        let Some(first_slot) = work_bucket.get_json(&key).await? else {
            return work_bucket.create_json(&key, &latest_slot).await.map(|_| Some(latest_slot));
        };
        if let Some(expired_slot) = find_first_expired_slot(feed_state, latest_slot).map(format_slot) {
            let (pipeline, hint) = (&self.feed.pipeline.name, "are beyond `catch_up`; `run --from` fetches them");
            tracing::warn!(event = "fetch_gap", pipeline, "the slots that were missed from {expired_slot} on {hint}");
        }
        Ok(Some(first_slot))
    }

    /// Deletes the objects of abandoned runs. Skips runs modified within `STALE_AFTER`, because a process may still be
    /// working on them.
    async fn delete_abandoned_runs(&self, feed_state: &FeedState<'_>) -> Result<()> {
        let (work_bucket, now) = (&self.project.work_bucket, self.project.clock.get_time());
        if !feed_state.unfinished_runs.iter().any(|run| feed_state.is_abandoned(run, now)) {
            return Ok(());
        }
        let feed_state = FeedState::read_for_feed(work_bucket, self.feed).await?;
        let is_stale = |run: &UnfinishedRun| feed_state.is_abandoned(run, now) && run.modified_at < now - STALE_AFTER;
        for run in &feed_state.unfinished_runs {
            if feed_state.unfinished_runs.iter().filter(|other| other.slot == run.slot).all(is_stale) {
                work_bucket.delete_prefix(&run.prefix).await?;
                let manifests =
                    SlotManifests::read_slot(work_bucket, self.feed.id, run.slot, &run.state.generation).await?;
                manifests.delete_orphaned_responses(true).await?;
            }
        }
        Ok(())
    }

    fn report_run(&mut self, slot: DateTime<Utc>, run_summary: RunSummary) {
        let (pipeline, slot) = (&self.feed.pipeline.name, format_slot(slot));
        if let Some(responses) = run_summary.response_count {
            self.summary.response_count += responses;
            let plural = if responses == 1 { "" } else { "s" };
            tracing::info!(event = "fetched", pipeline, slot, responses, "{responses} new response{plural} for {slot}");
        }
        if let Some(failure_summary) = run_summary.failure_summary {
            tracing::warn!(event = "fetch_incomplete", pipeline, slot, "{failure_summary}; they will be retried");
            self.summary.failure_summary = Some(failure_summary);
        }
    }

    fn record_failure(&mut self, slot: Option<DateTime<Utc>>, error: Error) {
        let (pipeline, slot) = (&self.feed.pipeline.name, slot.map(format_slot));
        if !matches!(error, Error::Cancelled | Error::Config(_)) {
            tracing::error!(event = "fetch_failed", pipeline, slot, "{error}");
        }
        self.first_error.get_or_insert(error);
    }
}
