//! The tables of one configured pipeline: a fixed one, or those that its placeholders select.

use std::sync::Arc;

use snowchute_config::Pipeline;
use snowchute_core::sweep::SourceInventory;
use snowchute_core::{Deadline, Project, Result};

use crate::pipeline_loader::PipelineLoader;
use crate::routing::{PipelineInventory, Router, TableInventory};

/// Clones share their state.
#[derive(Clone)]
pub enum PipelineTables {
    Fixed(Arc<PipelineLoader>),
    Routed(Arc<Router>),
}

impl PipelineTables {
    /// Returns the pipeline as it is configured. The pipeline of each loader is bound to that loader's table.
    pub fn get_pipeline(&self) -> &Pipeline {
        match self {
            Self::Fixed(loader) => &loader.pipeline,
            Self::Routed(router) => &router.pipeline,
        }
    }

    pub fn as_router(&self) -> Option<&Arc<Router>> {
        match self {
            Self::Fixed(_) => None,
            Self::Routed(router) => Some(router),
        }
    }

    pub fn get_project(&self) -> &Arc<Project> {
        match self {
            Self::Fixed(loader) => &loader.context.project,
            Self::Routed(router) => router.get_project(),
        }
    }

    /// Lists the loader of the fixed table, or of each table that a source has been routed to. Sends no request to the
    /// warehouse.
    pub async fn list_loaders(&self) -> Result<Vec<Arc<PipelineLoader>>> {
        match self {
            Self::Fixed(loader) => Ok(vec![loader.clone()]),
            Self::Routed(router) => router.list_loaders().await,
        }
    }

    /// Lists the sources and receipts of each table. Sends no request to the warehouse.
    pub async fn list_inventory(&self) -> Result<PipelineInventory> {
        match self {
            Self::Fixed(loader) => {
                // A table that `snowchute load` created has no sources to list.
                let has_sources = loader.pipeline.has_sources();
                let inventory = if has_sources { loader.list_inventory().await? } else { SourceInventory::default() };
                let table = TableInventory { loader: loader.clone(), inventory };
                Ok(PipelineInventory { tables: vec![table], ..PipelineInventory::default() })
            }
            Self::Routed(router) => PipelineInventory::from_router(router).await,
        }
    }

    /// Loads the source `name` into each of its tables that has no final receipt for it.
    pub(crate) async fn load_object(&self, name: &str, deadline: &Deadline) -> Result<()> {
        match self {
            Self::Fixed(loader) => loader.load_object(name, deadline).await.map(drop),
            Self::Routed(router) => Box::pin(router.load_object(name, deadline)).await,
        }
    }
}
