//! The entry point for fetching the slots of a pipeline.

use std::collections::HashMap;
use std::sync::Arc;

use snowchute_config::{Delivery, Pipeline};
use snowchute_core::{Deadline, Error, Project, Result};
use tokio::sync::Mutex;

use crate::auth::token_provider::TokenProvider;
use crate::feed::Feed;
use crate::invocation::{FetchSummary, Invocation};
use crate::run::options::FetchOptions;
use crate::scheduler::SlotSelection;

/// Fetches for any pipeline of a project. A process creates one and reuses it across invocations.
pub struct Fetcher {
    project: Arc<Project>,
    token_provider: TokenProvider,
    /// One lock for each feed id, which avoids duplicate requests within a process. Separate processes may still race.
    feed_locks: HashMap<String, Mutex<()>>,
}

impl Fetcher {
    pub fn new(project: Arc<Project>) -> Self {
        let sources = project.config.pipelines.values().filter_map(|pipeline| pipeline.source.as_fetch());
        let feed_locks = sources.map(|source| (source.feed_id.clone(), Mutex::default())).collect();
        Self { token_provider: TokenProvider::new(&project.work_bucket), feed_locks, project }
    }

    /// Runs the slots in `selection`. A failed slot does not stop the others. Logs each error and returns the first.
    /// Concurrent calls for one feed are serialised, and a repeated call adds no item to a slot twice.
    pub async fn fetch_slots(
        &self,
        pipeline: &Pipeline,
        selection: SlotSelection,
        options: &FetchOptions,
        deadline: &Deadline,
    ) -> Result<FetchSummary> {
        let feed = Feed::from_pipeline(pipeline)?;
        if options.full_refresh {
            self.check_full_refresh(feed)?;
        }
        let _lock_guard = match self.feed_locks.get(feed.id) {
            Some(lock) => Some(deadline.run_with_deadline(async { Ok(lock.lock().await) }).await?),
            None => None,
        };
        Invocation::new(&self.project, &self.token_provider, feed, options, deadline).run_selection(selection).await
    }

    fn check_full_refresh(&self, feed: Feed) -> Result<()> {
        match feed.iter_pipelines(&self.project.config).find(|pipeline| pipeline.delivery == Delivery::Snowpipe) {
            Some(pipeline) => Err(Error::Config(format!(
                "`--full-refresh` would double the rows of `{}`, because Snowpipe only appends; `unload` its loads, \
                 and the next slot is fetched in full",
                pipeline.name
            ))),
            None => Ok(()),
        }
    }
}
