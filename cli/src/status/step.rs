//! The extraction, routing or load step of a pipeline, with the inputs that its status is computed from.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use snowchute_config::{Pipeline, Schedule};
use snowchute_core::storage::Bucket;
use snowchute_core::{Project, ReceiptStore};
use snowchute_load::{PipelineLoader, Router};

pub enum StepKind {
    Extract(Arc<Pipeline>, ReceiptStore),
    /// Its sources are those that have no table.
    Route(Arc<Router>),
    Load(Arc<PipelineLoader>),
}

pub struct PipelineStep {
    pub kind: StepKind,
    /// For a load step, it is bound to that step's table.
    pub pipeline: Arc<Pipeline>,
    pub receipts: ReceiptStore,
    pub(super) bucket: Bucket,
    /// The table name, or `extract_to`.
    pub(super) destination: String,
    /// `None` if the user cannot read the pipeline's password.
    pub(super) fingerprint: Option<String>,
    /// The schedule of the sweep that processes sources whose events were lost.
    pub(super) sweep_schedule: Schedule,
    /// The time as of which statuses are computed.
    pub(super) now: DateTime<Utc>,
}

impl PipelineStep {
    pub(super) async fn new(project: &Project, kind: StepKind) -> Self {
        let (pipeline, receipts, destination) = match &kind {
            StepKind::Extract(pipeline, receipts) => (pipeline, receipts, pipeline.format_extract_location()),
            StepKind::Route(router) => (&router.pipeline, &router.receipts, router.get_table_template()),
            StepKind::Load(loader) => (&loader.pipeline, &loader.receipts, loader.get_table_name().to_owned()),
        };
        let (pipeline, receipts) = (pipeline.clone(), receipts.clone());
        let pipeline_schedule = pipeline.schedule.clone().filter(|_| pipeline.is_schedule_only());
        Self {
            bucket: project.get_source_bucket(&pipeline).clone(),
            destination,
            fingerprint: project.compute_fingerprint(&pipeline).await.ok(),
            sweep_schedule: pipeline_schedule.unwrap_or_else(|| project.config.sweep.get_schedule()),
            now: project.clock.get_time(),
            pipeline,
            kind,
            receipts,
        }
    }

    pub(super) fn is_extraction(&self) -> bool {
        matches!(self.kind, StepKind::Extract(..))
    }

    /// Returns whether `name` is a source of this step. Every name matches for a table that has no pipeline.
    pub fn matches_source(&self, name: &str) -> bool {
        self.pipeline.matches_key(&self.pipeline.resolve_source_name(name))
            || self.pipeline.may_have_fetched(name)
            || !self.pipeline.has_sources()
    }
}
