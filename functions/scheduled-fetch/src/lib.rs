//! Fetches on a pipeline's timer. On the sweep timer, resumes unfinished runs and fetches missed slots.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use snowchute_config::Pipeline;
use snowchute_core::{Deadline, Project, Result};
use snowchute_fetch::{FetchOptions, Fetcher, SlotSelection};
use snowchute_host::{Handler, Trigger};
use snowchute_sftp::{FetchTrigger, fetch_files};

pub struct ScheduledFetch {
    project: Arc<Project>,
    fetcher: Fetcher,
}

impl ScheduledFetch {
    pub fn new(project: Arc<Project>) -> Result<Self> {
        Ok(Self { fetcher: Fetcher::new(project.clone()), project })
    }

    async fn fetch_pipeline(&self, pipeline: &Pipeline, selection: SlotSelection, deadline: &Deadline) -> Result<()> {
        let Some(source) = pipeline.get_sftp() else {
            return self.fetcher.fetch_slots(pipeline, selection, &FetchOptions::default(), deadline).await.map(drop);
        };
        let trigger =
            if matches!(selection, SlotSelection::Sweep(_)) { FetchTrigger::Sweep } else { FetchTrigger::Timer };
        fetch_files(&self.project, pipeline, source, trigger, deadline).await.map(drop)
    }
}

#[async_trait]
impl Handler for ScheduledFetch {
    async fn handle_trigger(&self, trigger: Trigger, deadline: &Deadline) -> Result<()> {
        let Trigger::Timer { pipeline, time } = trigger else { return Ok(()) };
        let config = &self.project.config;
        let (pipelines, selection) = match pipeline {
            Some(name) => (vec![config.get_pipeline(&name)?], SlotSelection::Timer(time)),
            None => (
                config
                    .pipelines
                    .values()
                    .filter(|pipeline| pipeline.get_fetch().is_some() || pipeline.get_sftp().is_some())
                    .collect(),
                SlotSelection::Sweep(time),
            ),
        };
        // The pipelines run concurrently, so that one slow API cannot consume the others' time.
        let fetches: Vec<_> = pipelines
            .iter()
            .filter(|pipeline| pipeline.is_enabled())
            .map(|pipeline| self.fetch_pipeline(pipeline, selection, deadline))
            .collect();
        join_all(fetches).await.into_iter().collect()
    }
}
