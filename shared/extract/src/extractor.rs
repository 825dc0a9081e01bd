//! Selects the archives to extract, and runs an attempt on each.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use snowchute_config::{Pipeline, hash_parts};
use snowchute_core::attempt::{AttemptOutcome, AttemptRunner};
use snowchute_core::routing::{TimerAction, find_event_source, select_timer_action};
use snowchute_core::storage::Bucket;
use snowchute_core::sweep::SourceInventory;
use snowchute_core::{Deadline, Error, Project, ReceiptStore, Result};
use tokio::sync::Semaphore;

use crate::extraction::Extraction;

/// The process-wide limit. Each extraction buffers its own downloads and uploads in memory.
const MAX_CONCURRENT_ARCHIVES: usize = 4;

/// Extracts the archives of every pipeline that sets `extract_to`. Its methods may be called concurrently.
pub struct Extractor {
    pub(crate) project: Arc<Project>,
    /// The `extract_to` bucket of each pipeline, by pipeline name.
    destinations: BTreeMap<String, Bucket>,
    semaphore: Semaphore,
}

impl Extractor {
    /// Creates the bucket clients without sending a request.
    pub fn new(project: Arc<Project>) -> Result<Self> {
        let destinations = project.config.pipelines.values().filter_map(|pipeline| {
            Some(project.open_bucket(pipeline.get_extract_location()?).map(|bucket| (pipeline.name.clone(), bucket)))
        });
        Ok(Self {
            destinations: destinations.collect::<Result<_>>()?,
            project,
            semaphore: Semaphore::new(MAX_CONCURRENT_ARCHIVES),
        })
    }

    /// Iterates over the pipelines that set `extract_to`.
    pub fn iter_pipelines(&self) -> impl Iterator<Item = &Pipeline> {
        self.project.config.pipelines.values().filter(|pipeline| pipeline.get_extract_location().is_some())
    }

    /// Returns the receipt store of `pipeline`. It is keyed by `extract_to` and `members`, so changing either extracts
    /// every archive again.
    pub fn get_receipt_store(&self, pipeline: &Pipeline) -> ReceiptStore {
        let location = pipeline.format_extract_location();
        let members = pipeline.reader.archive.members.as_ref().map_or("", |members| members.as_str());
        ReceiptStore::new(&self.project.work_bucket, format!("extract-{}", hash_parts(&[&location, members])))
    }

    /// Extracts `object` in `bucket` for each pipeline that handles its event. Returns the first error.
    pub async fn handle_object_event(&self, bucket: &str, object: &str, deadline: &Deadline) -> Result<()> {
        let extractions = self.iter_pipelines().filter_map(|pipeline| {
            let key = find_event_source(&self.project, pipeline, bucket, object)?;
            Some(async move { self.extract_object(pipeline, &key, deadline).await.map(drop) })
        });
        join_all(extractions).await.into_iter().collect()
    }

    /// Sweeps `timer_pipeline` or, if it is `None`, every pipeline that has no schedule. Returns the first error.
    pub async fn handle_timer(&self, timer_pipeline: Option<&str>, deadline: &Deadline) -> Result<()> {
        let sweeps = self.iter_pipelines().filter_map(|pipeline| match select_timer_action(pipeline, timer_pipeline) {
            TimerAction::Sweep => Some(self.sweep_pipeline(pipeline, deadline, |_, _| ())),
            TimerAction::Skip | TimerAction::Maintain => None,
        });
        join_all(sweeps).await.into_iter().collect()
    }

    /// Extracts the object at `key` in the landing bucket, unless it has a final receipt.
    pub async fn extract_object(&self, pipeline: &Pipeline, key: &str, deadline: &Deadline) -> Result<AttemptOutcome> {
        let (receipts, fingerprint) =
            (&self.get_receipt_store(pipeline), &self.project.compute_fingerprint(pipeline).await?);
        let runner = AttemptRunner { pipeline: &pipeline.name, receipts, fingerprint, deadline };
        self.run_attempt(pipeline, &runner, key.to_owned()).await
    }

    /// Lists the archives of `pipeline` and their receipts.
    pub async fn list_inventory(&self, pipeline: &Pipeline) -> Result<SourceInventory> {
        SourceInventory::list_inventory(
            self.project.get_source_bucket(pipeline),
            pipeline,
            &self.get_receipt_store(pipeline),
        )
        .await
    }

    /// Extracts every archive that has no final receipt, and passes each key and its result to `observe`.
    pub async fn sweep_pipeline(
        &self,
        pipeline: &Pipeline,
        deadline: &Deadline,
        observe: impl FnMut(&str, &Result<AttemptOutcome>),
    ) -> Result<()> {
        let inventory = deadline.run_with_deadline(self.list_inventory(pipeline)).await;
        let inventory = inventory.inspect_err(|error| log_sweep_error(pipeline, error))?;
        self.sweep_inventory(pipeline, inventory, deadline, observe).await
    }

    /// Runs [`sweep_pipeline`](Self::sweep_pipeline) on an `inventory` that the caller has already listed.
    pub async fn sweep_inventory(
        &self,
        pipeline: &Pipeline,
        inventory: SourceInventory,
        deadline: &Deadline,
        observe: impl FnMut(&str, &Result<AttemptOutcome>),
    ) -> Result<()> {
        let sweep = async {
            let (receipts, fingerprint) =
                (&self.get_receipt_store(pipeline), &self.project.compute_fingerprint(pipeline).await?);
            let runner = AttemptRunner { pipeline: &pipeline.name, receipts, fingerprint, deadline };
            let process = |key| self.run_attempt(pipeline, &runner, key);
            inventory.process_pending(&runner, MAX_CONCURRENT_ARCHIVES, process, observe).await
        };
        sweep.await.inspect_err(|error| log_sweep_error(pipeline, error))
    }

    pub(crate) fn get_destination(&self, pipeline: &Pipeline) -> Result<&Bucket> {
        let build_error = || Error::Config(format!("the pipeline `{}` has no `extract_to`", pipeline.name));
        self.destinations.get(&pipeline.name).ok_or_else(build_error)
    }

    async fn run_attempt(
        &self,
        pipeline: &Pipeline,
        runner: &AttemptRunner<'_>,
        key: String,
    ) -> Result<AttemptOutcome> {
        let destination = self.get_destination(pipeline)?;
        // The permit is acquired before the attempt starts, so that waiting does not count as the archive's timeout.
        let acquire_permit = async { self.semaphore.acquire().await.map_err(|_| Error::Cancelled) };
        let _permit = runner.deadline.run_with_deadline(acquire_permit).await?;
        let extraction = Extraction { project: &self.project, pipeline, destination };
        runner
            .process_object(self.project.get_source_bucket(pipeline), &key, |source| extraction.process_archive(source))
            .await
    }
}

/// Logs the `sweep_failed` alert, unless the sweep only reached its deadline.
fn log_sweep_error(pipeline: &Pipeline, error: &Error) {
    if !matches!(error, Error::Cancelled) {
        tracing::error!(event = "sweep_failed", pipeline = pipeline.name, "{error}");
    }
}
