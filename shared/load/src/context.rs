//! The services that every operation on a pipeline's table needs.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use snowchute_config::Pipeline;
use snowchute_core::attempt::AttemptRunner;
use snowchute_core::storage::Bucket;
use snowchute_core::{Deadline, Error, Project, ReceiptStore, Result};
use snowchute_warehouse::Statement;

use crate::claim_log::ClaimLog;
use crate::stage::Stager;
use crate::table::Table;

/// The number of loads in one statement, which keeps it well under Snowflake's size limit.
pub const LOADS_PER_STATEMENT: usize = 200;

/// A pipeline, its table, and the stores around them. It has no mutable state of its own.
#[derive(Clone)]
pub struct LoadContext {
    pub project: Arc<Project>,
    pub pipeline: Arc<Pipeline>,
    /// Shared by all pipelines of this process that load the same table.
    pub table: Arc<Table>,
    pub receipts: ReceiptStore,
    pub stager: Arc<Stager>,
    pub claim_log: Arc<ClaimLog>,
}

impl LoadContext {
    pub fn get_source_bucket(&self) -> &Bucket {
        self.project.get_source_bucket(&self.pipeline)
    }

    pub fn get_time(&self) -> DateTime<Utc> {
        self.project.clock.get_time()
    }

    pub fn build_attempt_runner<'a>(&'a self, fingerprint: &'a str, deadline: &'a Deadline) -> AttemptRunner<'a> {
        AttemptRunner { pipeline: &self.pipeline.name, receipts: &self.receipts, fingerprint, deadline }
    }

    /// Lists the configured pipelines that load this table. For a routed table, that is the bound pipeline.
    pub fn list_table_pipelines(&self) -> impl Iterator<Item = &Pipeline> {
        let config = &self.project.config;
        let pipelines = config.pipelines.values().chain(self.pipeline.routing.is_some().then_some(&*self.pipeline));
        pipelines.filter(|other| config.resolve_table(other) == config.resolve_table(&self.pipeline))
    }

    /// Returns the context of the child table `name`. Its pipeline has no options if `child_tables` omits the table.
    pub fn to_child_context(&self, name: &str) -> Self {
        let child = self.pipeline.child_tables.iter().find(|child| child.get_name() == name);
        let pipeline = Arc::new(child.map(|child| child.pipeline.clone()).unwrap_or_default());
        Self { pipeline, table: self.table.get_child(name), ..self.clone() }
    }

    /// Executes `statements` in one transaction that holds the ledger's lock.
    pub async fn execute_under_lock(&self, statements: Vec<Statement>) -> Result<()> {
        let lock = self.table.ledger.acquire_lock();
        let plan: Vec<_> = lock.into_iter().chain(statements).chain([Statement::Commit]).collect();
        Ok(self.table.execute_plan(&plan).await?)
    }

    pub fn build_schema_conflict_error(&self) -> Error {
        Error::Retryable(format!("the columns of {} kept changing during the load", self.table.label))
    }

    pub fn build_missing_metadata_error(&self) -> Error {
        Error::Retryable(format!(
            "{} lacks snowchute's metadata columns, so the rows of a load cannot be identified",
            self.table.label
        ))
    }
}
