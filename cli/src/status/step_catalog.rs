//! Finds the steps of a project's pipelines, and reads their statuses.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use snowchute_config::Pipeline;
use snowchute_core::{Project, Result};
use snowchute_extract::Extractor;
use snowchute_load::{FreshnessCheck, PipelineTables, check_freshness};

use super::step::{PipelineStep, StepKind};
use super::step_status::StepStatus;
use crate::table_filter::select_tables;

const MAX_CONCURRENT_TABLES: usize = 16;

pub struct StepCatalog {
    pub project: Arc<Project>,
    /// `None` if a table is selected.
    extractor: Option<Extractor>,
    pipeline_tables: Vec<PipelineTables>,
}

/// The steps of one pipeline, with their statuses.
#[derive(Default)]
pub struct StepStatuses {
    pub steps: Vec<(PipelineStep, StepStatus)>,
    /// The reasons why the pipeline violates `freshness`.
    pub(super) overdue: Vec<String>,
}

impl StepCatalog {
    /// Selects the steps of all pipelines, or only those that load `table`, which can be a table that `snowchute load`
    /// created.
    pub async fn from_table(project: &Arc<Project>, table: Option<&str>) -> Result<Self> {
        let extractor = table.is_none().then(|| Extractor::new(project.clone())).transpose()?;
        Ok(Self { project: project.clone(), extractor, pipeline_tables: select_tables(project, table).await? })
    }

    /// Lists the names of the pipelines that have a selected step.
    pub fn list_pipeline_names(&self) -> BTreeSet<&String> {
        let extractions = self.extractor.iter().flat_map(Extractor::iter_pipelines);
        extractions
            .chain(self.pipeline_tables.iter().map(PipelineTables::get_pipeline))
            .map(|pipeline| &pipeline.name)
            .collect()
    }

    /// Lists every step. A pipeline's routing step follows its load steps.
    pub(super) async fn list_steps(&self) -> Result<Vec<PipelineStep>> {
        let mut steps = Vec::new();
        if let Some(extractor) = &self.extractor {
            for pipeline in extractor.iter_pipelines() {
                steps.push(self.build_extraction_step(extractor, pipeline).await);
            }
        }
        for tables in &self.pipeline_tables {
            let loads = tables.list_loaders().await?.into_iter().map(StepKind::Load);
            for kind in loads.chain(tables.as_router().cloned().map(StepKind::Route)) {
                steps.push(PipelineStep::new(&self.project, kind).await);
            }
        }
        Ok(steps)
    }

    /// Reads the status of each step of the pipeline `name`, with at most `limit` incomplete sources each.
    pub async fn read_statuses(&self, name: &str, limit: usize) -> Result<StepStatuses> {
        let (project, mut statuses) = (&*self.project, StepStatuses::default());
        if let Some(extractor) = &self.extractor
            && let Some(pipeline) = extractor.iter_pipelines().find(|pipeline| pipeline.name == name)
        {
            let (step, inventory) =
                (self.build_extraction_step(extractor, pipeline).await, extractor.list_inventory(pipeline).await?);
            let violation = check_freshness(pipeline, [&inventory], step.now).filter(|_| !pipeline.has_table());
            statuses.overdue.extend(violation.map(|violation| violation.reason));
            let status = step.read_step_status(&inventory, limit).await?;
            statuses.steps.push((step, status));
        }
        for tables in self.pipeline_tables.iter().filter(|tables| tables.get_pipeline().name == name) {
            let inventory = tables.list_inventory().await?;
            let freshness = FreshnessCheck::read_arrivals(project, tables.get_pipeline(), &inventory.tables).await?;
            statuses.overdue.extend(freshness.list_violations().into_iter().map(|violation| violation.reason));
            let loads = inventory.tables.iter().map(|table| (StepKind::Load(table.loader.clone()), &table.inventory));
            let routing = tables.as_router().map(|router| (StepKind::Route(router.clone()), &inventory.unrouted));
            let reads = stream::iter(loads.chain(routing)).map(|(kind, inventory)| async move {
                let step = PipelineStep::new(project, kind).await;
                step.read_step_status(inventory, limit).await.map(|status| (step, status))
            });
            statuses.steps.extend(reads.buffered(MAX_CONCURRENT_TABLES).try_collect::<Vec<_>>().await?);
        }
        Ok(statuses)
    }

    async fn build_extraction_step(&self, extractor: &Extractor, pipeline: &Pipeline) -> PipelineStep {
        let kind = StepKind::Extract(Arc::new(pipeline.clone()), extractor.get_receipt_store(pipeline));
        PipelineStep::new(&self.project, kind).await
    }
}
