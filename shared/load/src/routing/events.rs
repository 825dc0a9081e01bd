//! Handles the event of one source of a routed pipeline.

use std::sync::Arc;

use futures::future::try_join;
use futures::{FutureExt, StreamExt, stream};
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::directory::find_source;
use snowchute_core::receipts::ReceiptState;
use snowchute_core::{Deadline, Result};

use super::router::Router;
use crate::pipeline_loader::{MAX_CONCURRENT_TABLES, PipelineLoader};

impl Router {
    /// Routes the source `name` unless that was done before, and loads it into each of its tables.
    pub(crate) async fn load_object(&self, name: &str, deadline: &Deadline) -> Result<()> {
        let loaders = match deadline.run_with_deadline(self.find_path_loader(name)).await? {
            Some(loader) => vec![loader],
            None => self.route_event(name, deadline).await?,
        };
        let loads = Vec::from_iter(loaders.iter().map(|loader| loader.load_object(name, deadline).boxed()));
        let outcomes: Vec<_> = stream::iter(loads).buffer_unordered(MAX_CONCURRENT_TABLES).collect().await;
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    /// Returns the loader of the table that the path of `name` selects, unless the router must decide on it first.
    async fn find_path_loader(&self, name: &str) -> Result<Option<Arc<PipelineLoader>>> {
        let Some(values) = self.find_path_values(name) else { return Ok(None) };
        let (loader, history) =
            try_join(self.routes.find_loader(&values), self.receipts.list_source_receipts(name)).await?;
        Ok(loader.filter(|_| history.0.iter().all(|receipt| receipt.state != ReceiptState::Unloaded)))
    }

    async fn route_event(&self, name: &str, deadline: &Deadline) -> Result<Vec<Arc<PipelineLoader>>> {
        let fingerprint = self.get_project().compute_fingerprint(&self.pipeline).await?;
        match self.run_attempt(&self.build_attempt_runner(&fingerprint, deadline), name).await? {
            // The event is redelivered, possibly because one of its loads failed.
            (AttemptOutcome::AlreadyFinal(ReceiptState::Loaded), _) => {
                deadline.run_with_deadline(self.list_routed_loaders(name)).await
            }
            (_, loaders) => Ok(loaders),
        }
    }

    /// Lists the loaders of the tables that the current version of `name` was routed to.
    async fn list_routed_loaders(&self, name: &str) -> Result<Vec<Arc<PipelineLoader>>> {
        let lookup = try_join(find_source(self.get_source_bucket(), &self.pipeline, name), self.list_histories(name));
        let (Some(source), mut histories) = lookup.await? else { return Ok(Vec::new()) };
        histories.retain(|(_, history)| {
            history.iter_version(&source.version_hash).any(|receipt| receipt.state == ReceiptState::Routed)
        });
        Ok(histories.into_iter().map(|(loader, _)| loader).collect())
    }
}
