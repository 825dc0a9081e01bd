//! Emulates a cloud's object events, timers and event queue.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use object_created::ObjectCreated;
use scheduled_fetch::ScheduledFetch;
use snowchute_config::{Schedule, SourceConfig};
use snowchute_core::storage::Location;
use snowchute_core::{Deadline, Error, Project, Result};
use snowchute_host::{Handler, Trigger};
use snowchute_warehouse::join_with;
use tokio::task::JoinSet;
use zip_extract::ZipExtract;

use super::watcher::BucketWatcher;
use crate::logging::print_timestamped;

/// The work bucket prefix whose objects raise events: the manifests of fetches, and the entries of SFTP files.
const WATCHED_PREFIX: &str = "manifests/";
const DIRECTORY_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Longer than for a directory, because list requests are billed.
const BUCKET_POLL_INTERVAL: Duration = Duration::from_secs(3);
/// The delays before an event is redelivered after a failed invocation. After the last one, the sweep retries the
/// source.
const REDELIVERY_DELAYS_SECS: [u64; 3] = [2, 10, 60];

/// An emulated deployment of one config. Dropping it aborts its invocations, as a redeployment can.
pub struct Emulator {
    project: Arc<Project>,
    /// The functions that read the landing buckets.
    object_handlers: [Arc<dyn Handler>; 2],
    fetcher: Arc<dyn Handler>,
    landings: Vec<BucketWatcher>,
    manifests: BucketWatcher,
    timers: Vec<Timer>,
    /// The pipelines whose sweeps are due but delayed until their files are stable. `None` is the global sweep.
    delayed_sweeps: Vec<Option<String>>,
    invocations: JoinSet<()>,
}

struct Timer {
    pipeline: Option<String>,
    schedule: Schedule,
    last_slot: DateTime<Utc>,
}

impl Emulator {
    pub fn start_project(project: Arc<Project>, debounce: Duration) -> Result<Self> {
        let (config, now) = (&project.config, project.clock.get_time());
        let landing_buckets = project.list_landing_buckets();
        for bucket in &landing_buckets {
            if let Location::Directory(directory) = bucket.get_location() {
                std::fs::create_dir_all(directory)
                    .map_err(|error| Error::from_source("cannot create the landing directory", error))?;
            }
        }
        let pipelines = config.pipelines.values().filter(|pipeline| pipeline.reads_landing());
        let mut locations = BTreeSet::from_iter(pipelines.map(|pipeline| config.get_landing(pipeline).to_string()));
        locations.extend(locations.is_empty().then(|| "the schedules".to_owned()));
        print_timestamped(format_args!("watching {}; times are UTC, and Ctrl-C stops", join_with(" and ", locations)));
        let pipeline_timers = config
            .pipelines
            .values()
            .filter(|pipeline| pipeline.is_enabled())
            .filter_map(|pipeline| Some((Some(pipeline.name.clone()), pipeline.schedule.clone()?)));
        let timers = pipeline_timers.chain([(None, config.sweep.get_schedule())]);
        let mut emulator = Self {
            object_handlers: [
                Arc::new(ObjectCreated::new(project.clone())?),
                Arc::new(ZipExtract::new(project.clone())?),
            ],
            fetcher: Arc::new(ScheduledFetch::new(project.clone())?),
            landings: landing_buckets.iter().map(|bucket| BucketWatcher::new(bucket, "", debounce)).collect(),
            manifests: BucketWatcher::new(&project.work_bucket, WATCHED_PREFIX, Duration::ZERO),
            timers: timers.map(|(pipeline, schedule)| Timer { pipeline, schedule, last_slot: now }).collect(),
            delayed_sweeps: Vec::new(),
            invocations: JoinSet::new(),
            project,
        };
        for Timer { pipeline, schedule, .. } in &emulator.timers {
            if let Some((pipeline, next)) = pipeline.as_ref().zip(schedule.find_next_slot(now)) {
                print_timestamped(format_args!("{pipeline}: its timer next fires at {}", next.format("%F %R")));
            }
        }
        emulator.fire_timer(None, None);
        Ok(emulator)
    }

    pub fn get_poll_interval(&self) -> Duration {
        let is_remote =
            self.landings.iter().chain([&self.manifests]).any(|watcher| watcher.get_location().get_cloud().is_some());
        if is_remote { BUCKET_POLL_INTERVAL } else { DIRECTORY_POLL_INTERVAL }
    }

    /// Fires the timers that are due, and dispatches an event for each new object.
    pub async fn poll_triggers(&mut self) -> Result<()> {
        while self.invocations.try_join_next().is_some() {}
        let now = self.project.clock.get_time();
        let due_timers = self.timers.iter_mut().filter_map(|timer| {
            timer.last_slot = timer.schedule.find_latest_slot(now).filter(|slot| *slot > timer.last_slot)?;
            Some((timer.pipeline.clone(), timer.last_slot))
        });
        for (pipeline, slot) in due_timers.collect::<Vec<_>>() {
            self.fire_timer(pipeline, Some(slot));
        }
        // The manifests are listed first, so that a sweep starts immediately after the landing files are checked.
        self.manifests.poll_new_objects().await?.into_iter().for_each(|event| self.dispatch_trigger(event));
        for index in 0..self.landings.len() {
            self.landings[index].poll_new_objects().await?.into_iter().for_each(|event| self.dispatch_trigger(event));
        }
        // A sweep loads every file that it lists, even an incomplete one.
        let pipelines = || self.project.config.pipelines.values();
        if !self
            .landings
            .iter()
            .flat_map(BucketWatcher::list_unstable_keys)
            .any(|key| pipelines().any(|pipeline| pipeline.matches_key(key)))
        {
            for pipeline in std::mem::take(&mut self.delayed_sweeps) {
                self.dispatch_trigger(Trigger::Timer { pipeline, time: None });
            }
        }
        Ok(())
    }

    /// Waits until no invocation is running.
    #[cfg(test)]
    pub async fn wait_for_invocations(&mut self) {
        std::mem::take(&mut self.invocations).join_all().await;
    }

    /// Fires the timer of `pipeline`, or the global sweep's if it is `None`.
    fn fire_timer(&mut self, pipeline: Option<String>, time: Option<DateTime<Utc>>) {
        let (sweeps, fetches) = match pipeline.as_ref().map(|name| &self.project.config.pipelines[name].source) {
            None => (true, true),
            Some(SourceConfig::Files(files)) => (files.sftp.is_none(), files.sftp.is_some()),
            Some(SourceConfig::Fetch(_)) => (false, true),
        };
        if sweeps && !self.delayed_sweeps.contains(&pipeline) {
            self.delayed_sweeps.push(pipeline.clone());
        }
        if fetches {
            self.invocations.spawn(invoke_handler(self.fetcher.clone(), Trigger::Timer { pipeline, time }));
        }
    }

    fn dispatch_trigger(&mut self, trigger: Trigger) {
        for handler in &self.object_handlers {
            self.invocations.spawn(invoke_handler(handler.clone(), trigger.clone()));
        }
    }
}

async fn invoke_handler(handler: Arc<dyn Handler>, trigger: Trigger) {
    let mut delays = REDELIVERY_DELAYS_SECS.into_iter();
    while let Err(error) = handler.handle_trigger(trigger.clone(), &Deadline::default()).await {
        // A timer's handler logs its own failures.
        let Trigger::Object { key, .. } = &trigger else { return };
        let Some(secs) = delays.next() else {
            return print_timestamped(format_args!("error: {key}: {error}; the next sweep retries it"));
        };
        print_timestamped(format_args!("error: {key}: {error}; retrying in {secs} s"));
        tokio::time::sleep(Duration::from_secs(secs)).await;
    }
}
