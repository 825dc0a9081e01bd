//! The sweep: loads the sources whose events were missed, and runs periodic maintenance.

use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use snowchute_config::Delivery;
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::receipts::ReceiptIndex;
use snowchute_core::sweep::SourceInventory;
use snowchute_core::{Deadline, Result};

use crate::maintenance::{FreshnessCheck, apply_retention};
use crate::pipeline_loader::{MAX_CONCURRENT_TABLES, PipelineLoader};
use crate::pipeline_tables::PipelineTables;
use crate::routing::{PipelineInventory, RoutingMode, TableInventory};

impl PipelineTables {
    /// Routes and loads every source that has no final receipt, and runs maintenance.
    pub(crate) async fn run_sweep(&self, deadline: &Deadline) -> Result<()> {
        let mut inventory = deadline.run_with_deadline(self.list_inventory()).await?;
        let routing_result = match self.as_router() {
            Some(router) => router.route_pending(&mut inventory, RoutingMode::Record, deadline, |_, _| {}).await,
            None => Ok(()),
        };
        self.sweep_inventory(&mut inventory, deadline, |_, _, _| {}).await.and(routing_result)
    }

    /// Loads the pending sources of the tables of `inventory`, calls `observe` with each result, and runs maintenance.
    /// An error does not stop the other tables; the first one is returned at the end.
    pub async fn sweep_inventory(
        &self,
        inventory: &mut PipelineInventory,
        deadline: &Deadline,
        observe: impl FnMut(&PipelineLoader, &str, &Result<AttemptOutcome>) + Send,
    ) -> Result<()> {
        let observe = &Mutex::new(observe);
        let sweeps = inventory.tables.iter_mut().map(|TableInventory { loader, inventory }| {
            let loader = &**loader;
            loader.sweep_table(inventory, deadline, move |key, result| observe.lock()(loader, key, result)).boxed()
        });
        let results: Vec<_> =
            stream::iter(Vec::from_iter(sweeps)).buffer_unordered(MAX_CONCURRENT_TABLES).collect().await;
        let maintenance_result = deadline.run_with_deadline(self.check_freshness_and_retention(inventory)).await;
        results.into_iter().chain([maintenance_result]).collect()
    }

    /// Confirms submitted loads, checks freshness and applies retention. Loads no source.
    pub(crate) async fn run_maintenance(&self, deadline: &Deadline) -> Result<()> {
        let pipeline = self.get_pipeline();
        if pipeline.freshness.is_none() && pipeline.retention.is_none() && pipeline.delivery != Delivery::Snowpipe {
            return Ok(());
        }
        let maintenance = async {
            let inventory = self.list_inventory().await?;
            for TableInventory { loader, inventory } in &inventory.tables {
                loader.confirm_submitted_loads(&inventory.receipts, true, &mut |_, _| {}).await?;
            }
            self.check_freshness_and_retention(&inventory).await
        };
        deadline.run_with_deadline(maintenance).await
    }

    async fn check_freshness_and_retention(&self, inventory: &PipelineInventory) -> Result<()> {
        let check = FreshnessCheck::read_arrivals(self.get_project(), self.get_pipeline(), &inventory.tables).await?;
        check.list_violations().iter().for_each(|violation| violation.log_alert(self.get_pipeline()));
        check.save_checkpoint().await?;
        apply_retention(&inventory.tables).await
    }
}

impl PipelineLoader {
    /// Loads the pending sources of `inventory`, and then updates its receipts if maintenance needs them.
    async fn sweep_table(
        &self,
        inventory: &mut SourceInventory,
        deadline: &Deadline,
        mut observe: impl FnMut(&str, &Result<AttemptOutcome>),
    ) -> Result<()> {
        let fingerprint = self.compute_fingerprint().await?;
        let runner = &self.build_attempt_runner(&fingerprint, deadline);
        let had_pending_sources = inventory.iter_pending(runner).next().is_some();
        let confirm_result =
            deadline.run_with_deadline(self.confirm_submitted_loads(&inventory.receipts, true, &mut observe)).await;
        let load = |key: String| async move { self.run_attempt(runner, &key).await }.boxed();
        let load_result = inventory.process_pending(runner, self.get_load_concurrency(), load, observe).await;
        if had_pending_sources && self.pipeline.freshness.is_some() {
            inventory.receipts = deadline.run_with_deadline(self.receipts.build_index()).await?;
        }
        load_result.and(confirm_result.map(drop))
    }

    /// Calls `observe` for each submitted load in `receipts` that has finished, and returns how many are still pending.
    pub async fn confirm_submitted_loads(
        &self,
        receipts: &ReceiptIndex,
        may_resubmit: bool,
        observe: &mut impl FnMut(&str, &Result<AttemptOutcome>),
    ) -> Result<usize> {
        let mut finished_loads = Vec::new();
        let pending_count = self.delivery.confirm_loads(receipts, may_resubmit, &mut finished_loads).await;
        for (source_name, outcome) in finished_loads {
            observe(&source_name, &Ok(outcome));
        }
        pending_count
    }
}
