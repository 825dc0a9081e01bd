//! The status of a pipeline's last fetch. It only schedules retries and informs `status`: no data is lost without it.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use snowchute_config::{Schedule, SftpSource, hash_parts};
use snowchute_core::Result;
use snowchute_core::storage::{Bucket, Mirror};

/// A sweep does not start a fetch until this long after a slot or another fetch began, because that may be running.
const TIMER_GRACE_PERIOD: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    /// The run is in progress, or its process crashed.
    Started,
    /// The run reached its deadline, or a file was still being written.
    Paused,
    Failed,
    Complete,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunState {
    pub started_at: DateTime<Utc>,
    pub status: RunStatus,
    /// Why the run is paused or has failed.
    pub reason: String,
    /// When the last complete run started.
    pub last_complete_start: Option<DateTime<Utc>>,
}

impl RunState {
    /// Returns `None` if `source` was never fetched.
    pub async fn read_state(work_bucket: &Bucket, source: &SftpSource) -> Result<Option<Self>> {
        work_bucket.get_json(&format_state_key(work_bucket, source)).await
    }

    pub(crate) async fn write_state(&self, work_bucket: &Bucket, source: &SftpSource) -> Result<()> {
        work_bucket.put_json(&format_state_key(work_bucket, source), self).await
    }
}

fn format_state_key(work_bucket: &Bucket, source: &SftpSource) -> String {
    let prefix = Mirror::new(work_bucket, &source.mirror_id).get_state_prefix();
    format!("{prefix}runs/{}.json", hash_parts(&[source.glob.as_str()]))
}

/// Returns whether a sweep at `now` must fetch, because the last run is unfinished or a slot's timer did not fire.
pub fn is_due_at_sweep(state: Option<&RunState>, schedule: Option<&Schedule>, now: DateTime<Utc>) -> bool {
    let cutoff = now - TIMER_GRACE_PERIOD;
    let latest_slot = schedule.and_then(|schedule| schedule.find_latest_slot(cutoff));
    match state.map(|state| (state.status, state.started_at)) {
        Some((RunStatus::Paused | RunStatus::Failed, _)) => true,
        Some((RunStatus::Started, started_at)) => started_at <= cutoff,
        Some((RunStatus::Complete, started_at)) => latest_slot.is_some_and(|slot| started_at < slot),
        None => latest_slot.is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_only_missed_slots_and_unfinished_runs() {
        let schedule: Schedule = "0 6 * * *".parse().unwrap();
        let parse_time = |time| format!("2024-03-21T{time}:00Z").parse::<DateTime<Utc>>().unwrap();
        for (status, started_at, now, expected) in [
            (RunStatus::Complete, "06:00", "09:00", false),
            (RunStatus::Complete, "05:00", "06:05", false),
            (RunStatus::Complete, "05:00", "06:15", true),
            (RunStatus::Started, "06:00", "06:05", false),
            (RunStatus::Started, "06:00", "06:15", true),
            (RunStatus::Paused, "06:00", "06:01", true),
            (RunStatus::Failed, "06:00", "06:01", true),
        ] {
            let state = RunState {
                started_at: parse_time(started_at),
                status,
                reason: String::new(),
                last_complete_start: None,
            };
            assert_eq!(is_due_at_sweep(Some(&state), Some(&schedule), parse_time(now)), expected, "{status:?} {now}");
        }
        assert!(is_due_at_sweep(None, Some(&schedule), parse_time("09:00")));
        assert!(!is_due_at_sweep(None, None, parse_time("09:00")));
    }
}
