use snowchute_config::Pipeline;
use snowchute_core::manifest::Generation;

use super::SlotSelection::{Between, Sweep, Timer};
use super::*;
use crate::feed::Feed;
use crate::state::unfinished_run::RunState;

const HOURLY: &str = "schedule = '0 * * * *'\n";
/// A request whose response depends on the slot.
const DATED: &str = "table = 't'\nfetch.url = 'https://api.test/{slot}'\nfetch.catch_up = '5h'\n";
/// A request that always returns the current data.
const SNAPSHOT: &str = "table = 't'\nfetch.url = 'https://api.test/latest'\n";
const REPLACE: &str = "mode = 'replace'\n";

fn parse_pipeline(parts: &[&str]) -> Pipeline {
    Pipeline::from_toml("feed", &parts.concat()).unwrap()
}

fn parse_time(time_of_day: &str) -> Time {
    format!("2024-03-21T{time_of_day}Z").parse().unwrap()
}

fn to_slot(hour: u32) -> Time {
    parse_time(&format!("{hour:02}:00:00"))
}

/// A feed's state and a manual clock, which starts at 10:00:30.5.
struct Fixture<'a> {
    feed_state: FeedState<'a>,
    clock: Clock,
    first_slot: Option<Time>,
    is_full_refresh: bool,
}

impl<'a> Fixture<'a> {
    fn new(pipeline: &'a Pipeline, stored_hours: &[u32]) -> Self {
        let feed_state = FeedState {
            feed: Feed::from_pipeline(pipeline).unwrap(),
            stored_slots: stored_hours.iter().map(|hour| (to_slot(*hour), Generation::default())).collect(),
            previous_feed_slots: Default::default(),
            unfinished_runs: Vec::new(),
        };
        Self {
            feed_state,
            clock: Clock::new_manual(parse_time("10:00:30.5")),
            first_slot: None,
            is_full_refresh: false,
        }
    }

    /// Adds a run that has checkpointed a page.
    fn add_run(&mut self, hour: u32, status: RunStatus, attempt_count: u32) -> &mut UnfinishedRun {
        self.feed_state.unfinished_runs.push(UnfinishedRun {
            prefix: String::new(),
            slot: to_slot(hour),
            variant: String::new(),
            has_progress: true,
            modified_at: to_slot(hour),
            state: RunState { status, reason: String::new(), attempt_count, generation: Generation::default() },
        });
        self.feed_state.unfinished_runs.last_mut().unwrap()
    }

    fn add_previous_feed_slot(&mut self, hour: u32) {
        self.feed_state.previous_feed_slots.insert(to_slot(hour), Generation::default());
    }

    fn try_list_slots(&self, selection: SlotSelection) -> Result<Vec<Time>> {
        let Self { ref feed_state, ref clock, first_slot, is_full_refresh } = *self;
        Scheduler { feed_state, clock, variant: "", is_full_refresh, first_slot }.list_due_slots(selection)
    }

    fn list_slots(&self, selection: SlotSelection) -> Vec<Time> {
        self.try_list_slots(selection).unwrap()
    }
}

#[test]
fn selects_latest_slot_as_the_clock_advances() {
    let pipeline = parse_pipeline(&[HOURLY, SNAPSHOT]);
    let fixture = Fixture::new(&pipeline, &[7]);
    assert_eq!(fixture.list_slots(Timer(None)), [to_slot(10)]);
    fixture.clock.advance_time(TimeDelta::minutes(59));
    assert_eq!(fixture.list_slots(Timer(None)), [to_slot(10)]);
    fixture.clock.advance_time(TimeDelta::minutes(1));
    assert_eq!(fixture.list_slots(Timer(None)), [to_slot(11)]);
}

#[test]
fn catches_up_missed_slots_within_catch_up_and_since_the_first_slot() {
    let pipeline = parse_pipeline(&[HOURLY, DATED]);
    let mut fixture = Fixture::new(&pipeline, &[1, 7]);
    assert_eq!(fixture.list_slots(Timer(None)), [to_slot(10)]);
    fixture.first_slot = Some(to_slot(1));
    assert_eq!(fixture.list_slots(Timer(None)), [5, 6, 8, 9, 10].map(to_slot));
    fixture.first_slot = Some(to_slot(9));
    assert_eq!(fixture.list_slots(Timer(None)), [9, 10].map(to_slot));
}

#[test]
fn orders_failed_slots_last_by_attempt_count() {
    let pipeline = parse_pipeline(&[HOURLY, DATED]);
    let mut fixture = Fixture::new(&pipeline, &[]);
    fixture.add_run(4, RunStatus::Failed, 1);
    fixture.add_run(6, RunStatus::Failed, 3);
    fixture.add_run(7, RunStatus::Incomplete, 1);
    fixture.add_run(8, RunStatus::Paused, 9);
    fixture.add_run(9, RunStatus::Paused, 1).variant = "full".to_owned();
    assert_eq!(fixture.list_slots(Timer(None)), [8, 10, 7, 6].map(to_slot));
}

#[test]
fn resumes_earlier_snapshot_only_if_it_has_partial_progress() {
    let pipeline = parse_pipeline(&[HOURLY, SNAPSHOT]);
    let mut fixture = Fixture::new(&pipeline, &[6]);
    fixture.add_run(5, RunStatus::Paused, 1);
    fixture.add_run(7, RunStatus::Failed, 1);
    fixture.add_run(8, RunStatus::Paused, 1).has_progress = false;
    fixture.add_run(9, RunStatus::Paused, 1);
    assert_eq!(fixture.list_slots(Timer(None)), [9, 10].map(to_slot));
    let runs = fixture.feed_state.unfinished_runs.iter();
    let abandoned: Vec<_> = runs.map(|run| fixture.feed_state.is_abandoned(run, fixture.clock.get_time())).collect();
    assert_eq!(abandoned, [true, true, true, false]);
}

#[test]
fn skips_late_snapshot_timer_once_a_later_slot_is_stored() {
    let pipeline = parse_pipeline(&[HOURLY, SNAPSHOT]);
    assert!(Fixture::new(&pipeline, &[10]).list_slots(Timer(Some(to_slot(9)))).is_empty());
}

#[test]
fn sweeps_missed_slot_only_after_the_grace_period() {
    let pipeline = parse_pipeline(&[HOURLY, SNAPSHOT]);
    let mut fixture = Fixture::new(&pipeline, &[9]);
    assert!(fixture.list_slots(Sweep(None)).is_empty());
    fixture.clock.advance_time(TIMER_GRACE_PERIOD);
    assert_eq!(fixture.list_slots(Sweep(None)), [to_slot(10)]);
    fixture.feed_state.stored_slots.insert(to_slot(10), Generation::default());
    assert!(fixture.list_slots(Sweep(None)).is_empty());
}

#[test]
fn sweeps_failed_slot_within_the_grace_period() {
    let pipeline = parse_pipeline(&[HOURLY, SNAPSHOT]);
    for (status, expected_count) in [(RunStatus::Failed, 1), (RunStatus::Started, 0)] {
        let mut fixture = Fixture::new(&pipeline, &[]);
        fixture.add_run(10, status, 1);
        assert_eq!(fixture.list_slots(Sweep(None)).len(), expected_count, "{status:?}");
    }
}

#[test]
fn rejects_future_time_beyond_the_clock_skew() {
    let pipeline = parse_pipeline(&[HOURLY, DATED]);
    let fixture = Fixture::new(&pipeline, &[]);
    assert!(matches!(fixture.try_list_slots(Timer(Some(to_slot(11)))), Err(Error::Config(_))));
    fixture.clock.advance_time(TimeDelta::minutes(55));
    assert_eq!(fixture.list_slots(Timer(Some(to_slot(11)))), [to_slot(11)]);
}

#[test]
fn backfills_only_past_slots_of_a_dated_request() {
    let pipeline = parse_pipeline(&[HOURLY, DATED]);
    let fixture = Fixture::new(&pipeline, &[]);
    assert_eq!(fixture.list_slots(Between(parse_time("07:30:00"), to_slot(23))), [8, 9, 10].map(to_slot));
    assert!(fixture.try_list_slots(Between(to_slot(11), to_slot(23))).is_err());
    let pipeline = parse_pipeline(&[HOURLY, SNAPSHOT]);
    assert!(Fixture::new(&pipeline, &[]).try_list_slots(Between(to_slot(1), to_slot(2))).is_err());
}

#[test]
fn backfills_each_midnight_without_a_schedule() {
    let pipeline = parse_pipeline(&[DATED]);
    let selection = Between(to_slot(0) - TimeDelta::hours(30), to_slot(5));
    assert_eq!(Fixture::new(&pipeline, &[]).list_slots(selection), [to_slot(0) - TimeDelta::days(1), to_slot(0)]);
}

#[test]
fn starts_manual_run_after_every_existing_slot() {
    let (append, replace) = (parse_pipeline(&[SNAPSHOT]), parse_pipeline(&[REPLACE, SNAPSHOT]));
    assert_eq!(Fixture::new(&append, &[]).list_slots(Timer(None)), [parse_time("10:00:30")]);
    assert_eq!(Fixture::new(&replace, &[]).list_slots(Timer(None)), [parse_time("10:00:31")]);
    assert_eq!(Fixture::new(&append, &[11]).list_slots(Timer(None)), [parse_time("11:00:01")]);
}

#[test]
fn resumes_manual_run_until_it_is_stale_or_incomplete_twice() {
    let pipeline = parse_pipeline(&[SNAPSHOT]);
    let mut fixture = Fixture::new(&pipeline, &[]);
    fixture.add_run(8, RunStatus::Incomplete, 2);
    assert_eq!(fixture.list_slots(Timer(None)), [parse_time("10:00:30")]);
    fixture.add_run(9, RunStatus::Incomplete, 1);
    assert_eq!(fixture.list_slots(Timer(None)), [to_slot(9)]);
    fixture.clock.advance_time(STALE_AFTER);
    assert_eq!(fixture.list_slots(Timer(None)), [parse_time("10:00:30") + STALE_AFTER]);
}

#[test]
fn sweeps_started_manual_run_only_once_it_is_idle() {
    let pipeline = parse_pipeline(&[SNAPSHOT]);
    let mut fixture = Fixture::new(&pipeline, &[]);
    fixture.add_run(10, RunStatus::Started, 1);
    assert!(fixture.list_slots(Sweep(None)).is_empty());
    fixture.clock.advance_time(TIMER_GRACE_PERIOD);
    assert_eq!(fixture.list_slots(Sweep(None)), [to_slot(10)]);
}

#[test]
fn orders_edited_request_after_the_previous_feed_only_if_loads_are_ranked() {
    for (mode, expected) in [("", "10:00:00"), (REPLACE, "10:00:01")] {
        let pipeline = parse_pipeline(&[mode, HOURLY, SNAPSHOT]);
        let mut fixture = Fixture::new(&pipeline, &[]);
        fixture.add_previous_feed_slot(10);
        assert_eq!(fixture.list_slots(Timer(None)), [parse_time(expected)]);
    }
}

#[test]
fn skips_slot_that_snowpipe_has_from_the_previous_feed() {
    let mut pipeline = parse_pipeline(&[HOURLY, DATED]);
    pipeline.delivery = Delivery::Snowpipe;
    let mut fixture = Fixture::new(&pipeline, &[]);
    fixture.add_previous_feed_slot(9);
    assert_eq!(fixture.list_slots(Between(to_slot(8), to_slot(10))), [8, 10].map(to_slot));
}

#[test]
fn refreshes_a_slot_no_earlier_than_any_stored_slot() {
    let pipeline = parse_pipeline(&[HOURLY, SNAPSHOT]);
    for (stored_hour, expected_hour) in [(8, 10), (11, 11)] {
        let fixture = Fixture { is_full_refresh: true, ..Fixture::new(&pipeline, &[stored_hour]) };
        assert_eq!(fixture.list_slots(Timer(None)), [to_slot(expected_hour)]);
    }
}

#[test]
fn finds_first_slot_beyond_catch_up() {
    let pipeline = parse_pipeline(&[HOURLY, DATED]);
    assert_eq!(find_first_expired_slot(&Fixture::new(&pipeline, &[3]).feed_state, to_slot(10)), Some(to_slot(4)));
    assert_eq!(find_first_expired_slot(&Fixture::new(&pipeline, &[4]).feed_state, to_slot(10)), None);
}
