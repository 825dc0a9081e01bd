//! The status of a pipeline's fetches, and its text format.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Utc};
use serde::Serialize;
use snowchute_config::{Pipeline, SftpSource};
use snowchute_core::{Project, Result};
use snowchute_fetch::{RunStatus, UnfinishedSlot};
use snowchute_sftp::{RunState, RunStatus as SftpRunStatus};

use super::time::{format_age, format_time, is_late};

/// Applies only to text output. `--json` prints every cursor.
const MAX_PRINTED_CURSORS: usize = 10;

#[derive(Serialize)]
pub struct FetchStatus {
    last_slot: Option<DateTime<Utc>>,
    next_slot: Option<DateTime<Utc>>,
    /// The first slot after the last started one, if its timer did not fire.
    pub missed_slot: Option<DateTime<Utc>>,
    unfinished: Vec<UnfinishedFetch>,
    /// The greatest stored value of `incremental.field`.
    cursor: Option<String>,
    /// With `for_each`, the cursor of each value.
    cursors: BTreeMap<String, String>,
    #[serde(skip)]
    now: DateTime<Utc>,
}

#[derive(Serialize)]
struct UnfinishedFetch {
    slot: DateTime<Utc>,
    state: RunStatus,
    reason: String,
}

impl FetchStatus {
    pub async fn read_status(project: &Project, pipeline: &Pipeline) -> Result<Self> {
        let snowchute_fetch::FetchStatus { last_slot, unfinished, cursor, cursors } = match pipeline.get_sftp() {
            Some(source) => read_sftp_status(project, source).await?,
            None => snowchute_fetch::read_status(project, pipeline).await?,
        };
        let now = project.clock.get_time();
        let find_next_slot = |time| pipeline.schedule.as_ref()?.find_next_slot(time);
        let last_started_slot = unfinished.iter().map(|run| run.slot).chain(last_slot).max();
        let unfinished =
            unfinished.into_iter().map(|run| UnfinishedFetch { slot: run.slot, state: run.status, reason: run.reason });
        Ok(Self {
            last_slot,
            next_slot: find_next_slot(now),
            missed_slot: last_started_slot.and_then(find_next_slot).filter(|slot| is_late(*slot, now)),
            unfinished: unfinished.collect(),
            cursor,
            cursors,
            now,
        })
    }

    pub fn has_failed_run(&self) -> bool {
        self.unfinished.iter().any(|run| matches!(run.state, RunStatus::Failed | RunStatus::Incomplete))
    }
}

/// An SFTP fetch has no slots, so the start of a run represents its slot.
async fn read_sftp_status(project: &Project, source: &SftpSource) -> Result<snowchute_fetch::FetchStatus> {
    let state = RunState::read_state(&project.work_bucket, source).await?;
    let last_slot = state.as_ref().and_then(|state| state.last_complete_start);
    let unfinished = state.and_then(|RunState { started_at, status, reason, .. }| {
        let status = match status {
            SftpRunStatus::Started => RunStatus::Started,
            SftpRunStatus::Paused => RunStatus::Paused,
            SftpRunStatus::Failed => RunStatus::Failed,
            SftpRunStatus::Complete => return None,
        };
        Some(UnfinishedSlot { slot: started_at, status, reason })
    });
    let unfinished = Vec::from_iter(unfinished);
    Ok(snowchute_fetch::FetchStatus { last_slot, unfinished, cursor: None, cursors: BTreeMap::new() })
}

impl fmt::Display for FetchStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.last_slot {
            Some(slot) => write!(f, "\n  last fetched for {}", format_age(slot, self.now)),
            None => write!(f, "\n  never fetched"),
        }?;
        self.next_slot.map_or(Ok(()), |slot| write!(f, "; next at {}", format_time(slot)))?;
        self.missed_slot
            .map_or(Ok(()), |slot| write!(f, "\n  nothing was fetched for {} or since", format_time(slot)))?;
        self.cursor.iter().try_for_each(|cursor| write!(f, "\n  cursor: {}", cursor.escape_debug()))?;
        for (label, cursor) in self.cursors.iter().take(MAX_PRINTED_CURSORS) {
            write!(f, "\n  cursor for {}: {}", label.escape_debug(), cursor.escape_debug())?;
        }
        if self.cursors.len() > MAX_PRINTED_CURSORS {
            write!(f, "\n  and {} more cursors, which `--json` shows", self.cursors.len() - MAX_PRINTED_CURSORS)?;
        }
        for UnfinishedFetch { slot, state, reason } in &self.unfinished {
            let state = match state {
                RunStatus::Started => "is in progress, or its process crashed",
                RunStatus::Paused => "is paused",
                RunStatus::Failed => "failed",
                RunStatus::Incomplete => "is incomplete",
            };
            write!(f, "\n  the fetch for {} {state}", format_time(*slot))?;
            if !reason.is_empty() {
                write!(f, "\n    {reason}")?;
            }
        }
        Ok(())
    }
}
