//! Computes which slots of a feed are due. It does no I/O.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use snowchute_config::{Delivery, Schedule, Timezone};
use snowchute_core::{Clock, Error, Result};

use crate::feed::WriteSemantics;
use crate::state::feed_state::FeedState;
use crate::state::unfinished_run::{RunStatus, UnfinishedRun};

type Time = DateTime<Utc>;

/// A sweep does not start a slot until this long after its time, because the slot's timer may fire at the same moment.
const TIMER_GRACE_PERIOD: TimeDelta = TimeDelta::minutes(10);
const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);
/// A manual run can be resumed for this long. After that, its first responses are too old to combine with new ones.
pub const STALE_AFTER: TimeDelta = TimeDelta::days(1);

/// Selects the slots of an invocation. A time of `None` means the current time.
#[derive(Clone, Copy, Debug)]
pub enum SlotSelection {
    /// The latest slot at the given time, and earlier slots that were missed or are unfinished.
    Timer(Option<Time>),
    /// Only the slots that were missed or are unfinished at the given time.
    Sweep(Option<Time>),
    /// Every slot in the inclusive range. Without a schedule, each midnight is a slot.
    Between(Time, Time),
}

pub struct Scheduler<'a> {
    pub feed_state: &'a FeedState<'a>,
    pub clock: &'a Clock,
    /// Only unfinished runs of this variant are resumed.
    pub variant: &'a str,
    pub is_full_refresh: bool,
    /// The first slot for which the schedule ever fired. Earlier slots are not missed, and with `None` no slot is.
    pub first_slot: Option<Time>,
}

impl Scheduler<'_> {
    /// Returns the slots to run, in order. Fails if `selection` is in the future, or is a range that has no slots.
    pub fn list_due_slots(&self, selection: SlotSelection) -> Result<Vec<Time>> {
        let (now, pipeline) = (self.clock.get_time(), self.feed_state.feed.pipeline);
        let mut slots = match (selection, &pipeline.schedule) {
            (SlotSelection::Timer(None), _) if self.is_full_refresh => vec![self.select_refresh_slot(now)],
            (SlotSelection::Between(from, to), _) => self.list_backfill_slots(from, to.min(now))?,
            (SlotSelection::Timer(Some(time)) | SlotSelection::Sweep(Some(time)), _) if time > now + MAX_CLOCK_SKEW => {
                let time = time.format("%FT%TZ");
                return Err(Error::Config(format!("{time} is in the future, so it cannot be fetched")));
            }
            (SlotSelection::Timer(time), Some(schedule)) => self.list_timer_slots(schedule, time.unwrap_or(now)),
            (SlotSelection::Sweep(time), Some(schedule)) => self.list_sweep_slots(schedule, time.unwrap_or(now)),
            (SlotSelection::Timer(Some(time)), None) => vec![time.trunc_subsecs(0)],
            (SlotSelection::Timer(None), None) => vec![self.select_manual_slot(now)],
            (SlotSelection::Sweep(_), None) => Vec::from_iter(self.find_idle_manual_slot(now)),
        };
        // Snowpipe cannot skip the rows that an earlier request delivered for a slot, and would load them again.
        if pipeline.delivery == Delivery::Snowpipe {
            slots.retain(|slot| !self.feed_state.previous_feed_slots.contains_key(slot));
        }
        Ok(slots)
    }

    fn list_timer_slots(&self, schedule: &Schedule, time: Time) -> Vec<Time> {
        let Some(latest_slot) = schedule.find_latest_slot(time) else { return Vec::new() };
        let latest_slot = self.order_after_previous_feeds(latest_slot);
        let FeedState { feed, stored_slots, unfinished_runs, .. } = self.feed_state;
        let earlier_runs = unfinished_runs.iter().filter(|run| run.variant == self.variant && run.slot < latest_slot);
        if !feed.fetch.depends_on_slot() {
            // The current response is not an earlier slot's data, so only a run with partial progress is resumed.
            let slots = earlier_runs.filter(|run| run.has_partial_progress()).map(|run| run.slot).chain([latest_slot]);
            return slots.filter(|slot| !self.feed_state.is_outdated(*slot)).collect();
        }
        let earliest_slot = latest_slot - feed.fetch.catch_up.0;
        let mut slots: BTreeSet<_> = earlier_runs.map(|run| run.slot).filter(|slot| *slot >= earliest_slot).collect();
        if let Some(first_slot) = self.first_slot {
            let scheduled = iter_slots_between(schedule, first_slot.max(earliest_slot), latest_slot);
            slots.extend(scheduled.filter(|slot| !stored_slots.contains_key(slot) && feed.pipeline.is_recent(*slot)));
        }
        slots.insert(latest_slot);
        // Slots that fail repeatedly run last, so that they do not consume the time of the others.
        let mut slots = Vec::from_iter(slots);
        slots.sort_by_key(|slot| self.get_failed_attempt_count(*slot));
        slots
    }

    fn get_failed_attempt_count(&self, slot: Time) -> Option<u32> {
        let state = &self.feed_state.find_unfinished_run(slot, self.variant)?.state;
        matches!(state.status, RunStatus::Failed | RunStatus::Incomplete).then_some(state.attempt_count)
    }

    fn list_sweep_slots(&self, schedule: &Schedule, time: Time) -> Vec<Time> {
        let is_due = |slot: &Time| match self.feed_state.find_unfinished_run(*slot, self.variant) {
            Some(run) if run.state.status != RunStatus::Started => true,
            None if self.feed_state.stored_slots.contains_key(slot) => false,
            _ => *slot <= time - TIMER_GRACE_PERIOD,
        };
        self.list_timer_slots(schedule, time).into_iter().filter(is_due).collect()
    }

    fn list_backfill_slots(&self, from: Time, to: Time) -> Result<Vec<Time>> {
        let feed = self.feed_state.feed;
        let name = &feed.pipeline.name;
        if !feed.fetch.depends_on_slot() {
            let message = format!("`{name}` has no `{{slot}}` in its request, so it has no past slots to fetch");
            return Err(Error::Config(message));
        }
        let midnights = Schedule::from_midnights(feed.pipeline.timezone.unwrap_or(Timezone::UTC));
        let slots = Vec::from_iter(iter_slots_between(feed.pipeline.schedule.as_ref().unwrap_or(&midnights), from, to));
        match slots.is_empty() {
            true => Err(Error::Config(format!("`{name}` has no past slot between those times"))),
            false => Ok(slots),
        }
    }

    /// Returns the slot for a full refresh, which is no earlier than any load that the refresh replaces.
    fn select_refresh_slot(&self, now: Time) -> Time {
        let (now, schedule) = (now.trunc_subsecs(0), self.feed_state.feed.pipeline.schedule.as_ref());
        let scheduled_slot = schedule.and_then(|schedule| schedule.find_latest_slot(now));
        self.order_after_previous_feeds(scheduled_slot.max(self.feed_state.get_last_pipeline_slot()).unwrap_or(now))
    }

    /// Returns the slot of a pipeline that has no schedule: that of a resumable run, or else a new one that is later
    /// than every existing slot.
    fn select_manual_slot(&self, now: Time) -> Time {
        if let Some(run) = self.find_resumable_manual_run(now) {
            return run.slot;
        }
        let (now, feed_state) = (now.trunc_subsecs(0), self.feed_state);
        // The ledger may have a load with this second from a lost work bucket, which this load must supersede.
        let lost_slot = (feed_state.stored_slots.is_empty() && self.is_ranked_by_slot()).then_some(now);
        let unfinished_slots = feed_state.unfinished_runs.iter().map(|run| run.slot);
        let existing_slots = unfinished_slots.chain(feed_state.get_last_pipeline_slot()).chain(lost_slot);
        existing_slots.map(|slot| slot + TimeDelta::seconds(1)).fold(now, Time::max)
    }

    /// Returns the slot of a resumable manual run, unless a process may still be working on it.
    fn find_idle_manual_slot(&self, now: Time) -> Option<Time> {
        let run = self.find_resumable_manual_run(now)?;
        (run.state.status != RunStatus::Started || run.modified_at < now - TIMER_GRACE_PERIOD).then_some(run.slot)
    }

    /// An incomplete run is resumed only once, so that an item that always fails cannot block later runs.
    fn find_resumable_manual_run(&self, now: Time) -> Option<&UnfinishedRun> {
        self.feed_state.unfinished_runs.iter().rfind(|run| run.variant == self.variant).filter(|run| {
            let is_exhausted = run.state.status == RunStatus::Incomplete && run.state.attempt_count > 1;
            !is_exhausted && !self.feed_state.is_outdated(run.slot) && run.slot > now - STALE_AFTER
        })
    }

    /// Moves `slot` after the previous feeds' last slot if the later slot supersedes the earlier, so that an edited
    /// request does not tie with the previous one.
    fn order_after_previous_feeds(&self, slot: Time) -> Time {
        let must_be_later = self.is_ranked_by_slot() && !self.feed_state.feed.fetch.depends_on_slot();
        let last_slot = self.feed_state.get_last_previous_feed_slot().filter(|_| must_be_later);
        last_slot.map_or(slot, |last_slot| slot.max(last_slot + TimeDelta::seconds(1)))
    }

    fn is_ranked_by_slot(&self) -> bool {
        WriteSemantics::from_pipeline(self.feed_state.feed.pipeline).is_ranked_by_slot
    }
}

/// Returns the slot after the last stored one, if it is more than `catch_up` before `latest_slot`.
pub fn find_first_expired_slot(feed_state: &FeedState, latest_slot: Time) -> Option<Time> {
    let feed = feed_state.feed;
    let next_slot = feed.pipeline.schedule.as_ref()?.find_next_slot(feed_state.get_last_slot()?);
    next_slot.filter(|slot| feed.fetch.depends_on_slot() && *slot < latest_slot - feed.fetch.catch_up.0)
}

fn iter_slots_between(schedule: &Schedule, from: Time, to: Time) -> impl Iterator<Item = Time> {
    let first = schedule.find_latest_slot(from).filter(|slot| *slot == from).or_else(|| schedule.find_next_slot(from));
    std::iter::successors(first, |slot| schedule.find_next_slot(*slot)).take_while(move |slot| *slot <= to)
}
