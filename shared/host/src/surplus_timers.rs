//! Ignores the timer events that fall between the slots of a pipeline with a `timezone`.
//!
//! Cloud timers use UTC, so they fire once for each UTC offset of the zone. A fetch runs each slot only once anyway,
//! but a pipeline of files would load them at the wrong time.

use std::sync::Arc;

use async_trait::async_trait;
use snowchute_core::{Deadline, Project, Result};

use crate::trigger::{Handler, Trigger};

pub struct SurplusTimerFilter<H> {
    pub project: Arc<Project>,
    pub handler: H,
}

#[async_trait]
impl<H: Handler> Handler for SurplusTimerFilter<H> {
    async fn handle_trigger(&self, trigger: Trigger, deadline: &Deadline) -> Result<()> {
        if let Trigger::Timer { pipeline: Some(name), time: Some(time) } = &trigger
            && let Some(pipeline) = self.project.config.pipelines.get(name)
            && let Some(schedule) = pipeline.schedule.as_ref().filter(|_| pipeline.get_fetch().is_none())
            && schedule.is_surplus_timer(*time, self.project.clock.get_time())
        {
            let timezone = schedule.get_timezone();
            tracing::info!(event = "event_ignored", pipeline = name, "ignored a timer between the slots in {timezone}");
            return Ok(());
        }
        self.handler.handle_trigger(trigger, deadline).await
    }
}
