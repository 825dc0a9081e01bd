//! The state that all loads of a process share: the warehouse, the memory budget, and a commit queue for each table.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use snowchute_config::Pipeline;
use snowchute_core::{Project, ReceiptStore, Result};
use snowchute_warehouse::Warehouse;

use crate::claim_log::ClaimLog;
use crate::context::LoadContext;
use crate::delivery::{CommitQueue, select_delivery};
use crate::pipeline_loader::PipelineLoader;
use crate::stage::Stager;
use crate::table::Table;

pub struct LoaderFactory {
    pub project: Arc<Project>,
    pub warehouse: Arc<dyn Warehouse>,
    pub stager: Arc<Stager>,
    pub claim_log: Arc<ClaimLog>,
    /// The queue of each table, by its destination id.
    commit_queues: Mutex<HashMap<String, Arc<CommitQueue>>>,
}

impl LoaderFactory {
    pub fn new(project: Arc<Project>, warehouse: Arc<dyn Warehouse>) -> Self {
        let stager = Arc::new(Stager::new(&project));
        let claim_log = Arc::new(ClaimLog::new(&project.work_bucket, &*warehouse));
        Self { project, warehouse, stager, claim_log, commit_queues: Mutex::default() }
    }

    /// Fails unless `pipeline` has exactly one table.
    pub fn build_pipeline_loader(&self, pipeline: &Pipeline) -> Result<PipelineLoader> {
        let table = Table::new(&self.warehouse, &self.project.config, pipeline)?;
        let mut queues = self.commit_queues.lock();
        let queue = queues.entry(table.destination.clone()).or_insert_with(|| Arc::new(CommitQueue::new(table)));
        let context = Arc::new(LoadContext {
            project: self.project.clone(),
            pipeline: Arc::new(pipeline.clone()),
            table: queue.table.clone(),
            receipts: ReceiptStore::new(&self.project.work_bucket, queue.table.destination.clone())
                .with_redaction(pipeline.is_encrypted()),
            stager: self.stager.clone(),
            claim_log: self.claim_log.clone(),
        });
        let delivery = select_delivery(&context, queue);
        Ok(PipelineLoader::new(context, delivery))
    }
}
