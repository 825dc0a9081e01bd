//! Dispatches storage events and timers to the pipelines of a project.

use std::sync::Arc;

use futures::future::join_all;
use snowchute_config::Pipeline;
use snowchute_core::routing::{TimerAction, find_event_source, select_timer_action};
use snowchute_core::{Deadline, Error, Project, Result};
use snowchute_warehouse::{Warehouse, open_warehouse};

use crate::loader_factory::LoaderFactory;
use crate::pipeline_loader::PipelineLoader;
use crate::pipeline_tables::PipelineTables;
use crate::routing::Router;

/// The entry point for loading. A process needs only one.
pub struct Loader {
    factory: Arc<LoaderFactory>,
    /// One item for each configured pipeline that has a table.
    pipeline_tables: Vec<PipelineTables>,
}

impl Loader {
    /// Creates a loader for the project's warehouse. Sends no request.
    pub fn new(project: Arc<Project>) -> Result<Self> {
        let warehouse = open_warehouse(&project)?;
        Self::with_warehouse(project, warehouse)
    }

    pub fn with_warehouse(project: Arc<Project>, warehouse: Arc<dyn Warehouse>) -> Result<Self> {
        let factory = Arc::new(LoaderFactory::new(project.clone(), warehouse));
        let build_tables = |pipeline: &Pipeline| match pipeline.routing {
            Some(_) => Ok(PipelineTables::Routed(Arc::new(Router::new(pipeline, &factory)))),
            None => factory.build_pipeline_loader(pipeline).map(|loader| PipelineTables::Fixed(Arc::new(loader))),
        };
        let pipelines = project.config.pipelines.values().filter(|pipeline| pipeline.has_table());
        Ok(Self { pipeline_tables: pipelines.map(build_tables).collect::<Result<_>>()?, factory })
    }

    pub fn get_warehouse(&self) -> &Arc<dyn Warehouse> {
        &self.factory.warehouse
    }

    /// Returns the tables of each configured pipeline that has any.
    pub fn get_pipeline_tables(&self) -> &[PipelineTables] {
        &self.pipeline_tables
    }

    /// Returns the loaders of the configured pipelines whose `table` has no placeholders.
    pub fn get_pipeline_loaders(&self) -> Vec<&Arc<PipelineLoader>> {
        let loaders = self.pipeline_tables.iter().filter_map(|tables| match tables {
            PipelineTables::Fixed(loader) => Some(loader),
            PipelineTables::Routed(_) => None,
        });
        loaders.collect()
    }

    /// Builds a loader for `pipeline`, which need not be in the config. Fails unless it has exactly one table.
    pub fn build_pipeline_loader(&self, pipeline: &Pipeline) -> Result<PipelineLoader> {
        self.factory.build_pipeline_loader(pipeline)
    }

    /// Handles a storage event: loads `object` for each pipeline that matches it.
    pub async fn handle_object_event(&self, bucket: &str, object: &str, deadline: &Deadline) -> Result<()> {
        self.get_warehouse().extend_deadline(deadline);
        let loads = self.pipeline_tables.iter().filter_map(|tables| {
            let source_name = find_event_source(&self.factory.project, tables.get_pipeline(), bucket, object)?;
            Some(async move { tables.load_object(&source_name, deadline).await })
        });
        let outcomes = join_all(loads).await;
        if outcomes.is_empty() {
            tracing::info!(
                event = "ignored",
                bucket,
                source = object,
                "no event-triggered pipeline matches this object"
            );
        }
        outcomes.into_iter().collect()
    }

    /// Handles a timer: sweeps `pipeline` or, if it is `None`, every pipeline that has no schedule of its own.
    pub async fn handle_timer(&self, pipeline: Option<&str>, deadline: &Deadline) -> Result<()> {
        self.get_warehouse().extend_deadline(deadline);
        if let Some(name) = pipeline {
            self.factory.project.config.get_pipeline(name)?;
        }
        let sweeps = self.pipeline_tables.iter().map(|tables| async move {
            let result = match select_timer_action(tables.get_pipeline(), pipeline) {
                TimerAction::Skip => Ok(()),
                TimerAction::Maintain => tables.run_maintenance(deadline).await,
                TimerAction::Sweep => tables.run_sweep(deadline).await,
            };
            let pipeline = &tables.get_pipeline().name;
            result.inspect_err(|error| match error {
                Error::Cancelled => tracing::warn!(pipeline, "the sweep was cancelled; the next sweep continues"),
                error => tracing::error!(event = "sweep_failed", pipeline, "{error}"),
            })
        });
        join_all(sweeps).await.into_iter().collect()
    }
}
