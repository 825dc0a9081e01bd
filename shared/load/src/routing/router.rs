//! Finds and claims the tables of one source.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use snowchute_config::{Pipeline, hash_parts};
use snowchute_core::attempt::{AttemptOutcome, AttemptRunner};
use snowchute_core::directory::is_directory_name;
use snowchute_core::receipts::{Receipt, ReceiptState, SourceReceipts};
use snowchute_core::storage::Bucket;
use snowchute_core::{Deadline, Error, ObjectVersion, Project, ReceiptStore, Result};
use snowchute_warehouse::{Warehouse, join_with};

use super::route_table::{ClaimPolicy, RouteTable, RouteValues};
use crate::loader_factory::LoaderFactory;
use crate::pipeline_loader::PipelineLoader;
use crate::stage::OpenedSource;

const MAX_CONCURRENT_REQUESTS: usize = 32;

/// Routes the sources of one pipeline whose `table` has placeholders.
pub struct Router {
    pub pipeline: Arc<Pipeline>,
    /// Records the sources that were refused a table or unloaded without one. A source is `Loaded` here once its
    /// content has been routed.
    pub receipts: ReceiptStore,
    pub(super) routes: RouteTable,
}

/// The outcome of routing one source, and the loaders of its tables.
pub(super) type RoutingResult = Result<(AttemptOutcome, Vec<Arc<PipelineLoader>>)>;

/// Returns the store of a router's receipts. A change to an option that divides content among tables selects another
/// store, so that every source is routed again.
pub fn open_router_receipts(project: &Project, warehouse: &dyn Warehouse, pipeline: &Pipeline) -> ReceiptStore {
    let schema = project.config.resolve_schema(pipeline).map(|schema| schema.to_string()).unwrap_or_default();
    let (identity, tables) =
        (warehouse.get_identity(), join_with(" ", pipeline.iter_table_templates().map(ToString::to_string)));
    let mut options = vec![identity.as_str(), &pipeline.name, &schema, &tables];
    if let Some(routing) = pipeline.routing.as_ref().filter(|_| !pipeline.is_routed_by_path()) {
        options.push(pipeline.reader.sheet.as_deref().unwrap_or_default());
        options.push(pipeline.reader.archive.members.as_ref().map_or("", |members| members.as_str()));
        options.extend(routing.aliases.iter_pairs().flatten());
    }
    ReceiptStore::new(&project.work_bucket, format!("route-{}", hash_parts(&options)))
        .with_redaction(pipeline.is_encrypted())
}

impl Router {
    pub(crate) fn new(pipeline: &Pipeline, factory: &Arc<LoaderFactory>) -> Self {
        let routes = RouteTable::new(pipeline, factory);
        let receipts = open_router_receipts(&factory.project, &*factory.warehouse, pipeline);
        Self { pipeline: routes.pipeline.clone(), receipts, routes }
    }

    /// Returns the value of `table`, for messages.
    pub fn get_table_template(&self) -> String {
        self.pipeline.routing.as_ref().map(|routing| routing.template.to_string()).unwrap_or_default()
    }

    pub(crate) async fn list_loaders(&self) -> Result<Vec<Arc<PipelineLoader>>> {
        self.routes.list_loaders().await
    }

    pub(crate) fn get_project(&self) -> &Arc<Project> {
        &self.routes.factory.project
    }

    pub(super) fn get_source_bucket(&self) -> &Bucket {
        self.get_project().get_source_bucket(&self.pipeline)
    }

    pub(super) fn build_attempt_runner<'a>(
        &'a self,
        fingerprint: &'a str,
        deadline: &'a Deadline,
    ) -> AttemptRunner<'a> {
        AttemptRunner { pipeline: &self.pipeline.name, receipts: &self.receipts, fingerprint, deadline }
    }

    /// Returns the route of the source `name`, or `None` unless its path determines that.
    pub(super) fn find_path_values(&self, name: &str) -> Option<RouteValues> {
        self.pipeline.routing.as_ref()?.find_values(&self.pipeline.extract_path_captures(name)?)
    }

    /// Routes the current version of `name`, unless the router has a final receipt for it.
    pub(super) async fn run_attempt(&self, runner: &AttemptRunner<'_>, name: &str) -> RoutingResult {
        let (bucket, loaders) = (self.get_source_bucket(), &Mutex::new(Vec::new()));
        let route = |source: ObjectVersion| async move {
            let (outcome, source_loaders) = self.route_source(&source, ClaimPolicy::AllOrNone).await?;
            *loaders.lock() = source_loaders;
            Ok(outcome)
        };
        let outcome = match is_directory_name(name) {
            true => runner.process_directory(bucket, &self.pipeline, name, route).boxed().await?,
            false => runner.process_object(bucket, name, route).boxed().await?,
        };
        Ok((outcome, std::mem::take(&mut *loaders.lock())))
    }

    /// Claims the tables of `source`. The outcome is final only if its content was read, because a path can be routed
    /// again without a request.
    pub(super) async fn route_source(&self, source: &ObjectVersion, policy: ClaimPolicy) -> RoutingResult {
        if !self.pipeline.is_recent(source.time) {
            return Ok((AttemptOutcome::SourceChanged, Vec::new()));
        }
        if let Some(values) = self.find_path_values(&source.name) {
            let loaders = self.claim_source_routes(source, &[values], policy).await?;
            return Ok((AttemptOutcome::Waiting("it has a table, and is not loaded yet".to_owned()), loaders));
        }
        if let Some(reason) = source.directory.as_ref().and_then(|parts| parts.find_waiting_reason(&self.pipeline)) {
            return Ok((AttemptOutcome::Waiting(reason), Vec::new()));
        }
        let loaders = self.claim_content_routes(source, policy).await?;
        let receipt = Receipt::from_source_name(&source.name);
        if policy != ClaimPolicy::Preview {
            let writes = loaders.iter().map(|loader| {
                loader.receipts.write_receipt(&source.version_hash, &ReceiptState::Routed, &receipt).boxed()
            });
            stream::iter(Vec::from_iter(writes)).buffer_unordered(MAX_CONCURRENT_REQUESTS).try_collect::<()>().await?;
        }
        Ok((AttemptOutcome::Done(receipt), loaders))
    }

    /// Returns the loaders of the tables that `source` has data for, and of those whose rows its lack of data affects.
    async fn claim_content_routes(
        &self,
        source: &ObjectVersion,
        policy: ClaimPolicy,
    ) -> Result<Vec<Arc<PipelineLoader>>> {
        let opened_source = OpenedSource::open_source(&self.pipeline, self.get_source_bucket(), source).await?;
        let scan = self.routes.factory.stager.scan_routes(&self.pipeline, &opened_source).await?;
        let mut loaders = self.claim_source_routes(source, &scan.routes_with_data, policy).await?;
        // An empty sheet or member creates no table, but can empty an existing one.
        for values in &scan.empty_routes {
            loaders.extend(self.routes.find_loader(values).await?);
        }
        // A sheet or member that an overwrite has removed is treated as empty.
        if source.is_overwrite {
            for (loader, history) in self.list_histories(&source.name).await? {
                let is_listed = loaders.iter().any(|other| other.get_table_name() == loader.get_table_name());
                loaders.extend((!is_listed && is_last_version_delivered(&history, source)).then_some(loader));
            }
        }
        Ok(loaders)
    }

    async fn claim_source_routes(
        &self,
        source: &ObjectVersion,
        routes: &[RouteValues],
        policy: ClaimPolicy,
    ) -> Result<Vec<Arc<PipelineLoader>>> {
        let admissions: Result<_, String> = self.routes.claim_routes(routes, policy).await?.into_iter().collect();
        admissions.map_err(|reason| Error::new_refusal(format!("{}: {reason}", source.name)))
    }

    /// Lists the receipts of the source `name` in each table that its path can lead to.
    pub(super) async fn list_histories(&self, name: &str) -> Result<Vec<(Arc<PipelineLoader>, SourceReceipts)>> {
        let loaders = self.list_loaders().await?.into_iter().filter(|loader| loader.pipeline.matches_key(name));
        let listings = loaders.map(|loader| {
            async move { loader.receipts.list_source_receipts(name).await.map(|history| (loader, history)) }.boxed()
        });
        stream::iter(Vec::from_iter(listings)).buffered(MAX_CONCURRENT_REQUESTS).try_collect().await
    }
}

/// Returns whether the table has loaded the last version before `source` that was routed to it.
fn is_last_version_delivered(history: &SourceReceipts, source: &ObjectVersion) -> bool {
    let routed = history.0.iter().filter(|receipt| receipt.state == ReceiptState::Routed);
    let previous =
        routed.filter(|receipt| receipt.version_hash != source.version_hash).max_by_key(|receipt| receipt.time);
    let final_receipt = previous.and_then(|previous| history.find_final_receipt(&previous.version_hash, ""));
    final_receipt.is_some_and(|receipt| matches!(receipt.state, ReceiptState::Loaded | ReceiptState::Submitted))
}
