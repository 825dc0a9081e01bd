//! Routes the sources of a listing that have no table yet, for a sweep or a command.

use std::collections::{HashMap, HashSet};

use futures::FutureExt;
use parking_lot::Mutex;
use snowchute_core::attempt::{AttemptOutcome, AttemptRunner};
use snowchute_core::directory::find_source;
use snowchute_core::receipts::{Receipt, ReceiptState};
use snowchute_core::storage::ObjectInfo;
use snowchute_core::sweep::SourceInventory;
use snowchute_core::{Deadline, Error, Result};

use super::inventory::PipelineInventory;
use super::route_table::{Admission, ClaimPolicy, RouteValues};
use super::router::{Router, RoutingResult};

const MAX_CONCURRENT_SOURCES: usize = 32;
/// Bounds the memory for a listing that has far more routes than any `max_tables` admits.
const ROUTES_PER_RECORD: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RoutingMode {
    Record,
    /// Writes no claim and no receipt.
    Preview,
}

impl Router {
    /// Moves the pending sources of `inventory.unrouted` to their tables, and calls `observe` with the result of each
    /// one that gets no table. An error does not stop the other sources; the first one is returned at the end.
    pub async fn route_pending(
        &self,
        inventory: &mut PipelineInventory,
        mode: RoutingMode,
        deadline: &Deadline,
        mut observe: impl FnMut(&str, &Result<AttemptOutcome>),
    ) -> Result<()> {
        let fingerprint = self.get_project().compute_fingerprint(&self.pipeline).await?;
        let runner = &self.build_attempt_runner(&fingerprint, deadline);
        let pending = Vec::from_iter(inventory.unrouted.iter_pending(runner));
        if pending.is_empty() {
            return Ok(());
        }
        let admissions = &deadline.run_with_deadline(self.claim_path_routes(&pending, mode)).await?;
        let sources: &HashMap<&str, &ObjectInfo> = &pending.iter().map(|source| (&*source.key, *source)).collect();
        let assignments = &Mutex::new(Vec::new());
        let route = |key: String| {
            async move {
                let source = sources[key.as_str()];
                let admission = self.find_path_values(&key).map(|values| admissions[&values].clone());
                let (outcome, loaders) = self.route_listed_source(runner, source, admission, mode).await?;
                assignments.lock().extend(loaders.into_iter().map(|loader| (source.clone(), loader)));
                Ok(outcome)
            }
            .boxed()
        };
        let observe_failure = |key: &str, result: &Result<AttemptOutcome>| match result {
            Ok(AttemptOutcome::Done(_) | AttemptOutcome::AlreadyFinal(ReceiptState::Loaded)) => {}
            result => observe(key, result),
        };
        let result = inventory.unrouted.process_pending(runner, MAX_CONCURRENT_SOURCES, route, observe_failure).await;
        let assignments = std::mem::take(&mut *assignments.lock());
        deadline.run_with_deadline(inventory.assign_sources(assignments)).await.and(result)
    }

    /// Claims the routes in the paths of `sources`. The route of an earlier source has precedence.
    async fn claim_path_routes(
        &self,
        sources: &[&ObjectInfo],
        mode: RoutingMode,
    ) -> Result<HashMap<RouteValues, Admission>> {
        let (mut routes, mut visited_routes) = (Vec::new(), HashSet::new());
        for values in sources.iter().filter_map(|source| self.find_path_values(&source.key)) {
            routes.extend(visited_routes.insert(values.clone()).then_some(values));
        }
        let policy = if mode == RoutingMode::Preview { ClaimPolicy::Preview } else { ClaimPolicy::Each };
        let mut admissions = Vec::new();
        for routes in routes.chunks(ROUTES_PER_RECORD) {
            admissions.extend(self.routes.claim_routes(routes, policy).await?);
        }
        Ok(routes.into_iter().zip(admissions).collect())
    }

    /// `admission` is that of the route in the source's path, if it has one.
    async fn route_listed_source(
        &self,
        runner: &AttemptRunner<'_>,
        source: &ObjectInfo,
        admission: Option<Admission>,
        mode: RoutingMode,
    ) -> RoutingResult {
        let ObjectInfo { key, version_hash, .. } = source;
        let result = match (admission, mode) {
            (Some(Ok(loader)), _) => Ok((AttemptOutcome::Done(Receipt::from_source_name(key)), vec![loader])),
            (Some(Err(reason)), _) => Err(Error::new_refusal(format!("{key}: {reason}"))),
            (None, RoutingMode::Record) => self.run_attempt(runner, key).await,
            (None, RoutingMode::Preview) => match find_source(self.get_source_bucket(), &self.pipeline, key).await? {
                Some(version) => self.route_source(&version, ClaimPolicy::Preview).await,
                None => Ok((AttemptOutcome::SourceChanged, Vec::new())),
            },
        };
        let outcome = match (result, mode) {
            (Err(Error::Refused { message, .. }), RoutingMode::Preview) => AttemptOutcome::Refused(message),
            (Err(Error::Refused { message, .. }), RoutingMode::Record) => {
                let refusal = runner.refuse_source(key, version_hash, runner.fingerprint, message);
                runner.deadline.run_with_deadline(refusal).await?
            }
            (result, _) => return result,
        };
        Ok((outcome, Vec::new()))
    }

    /// Prevents `source`, which has no table, from being routed.
    pub async fn unload_source(&self, source: &ObjectInfo) -> Result<()> {
        let receipt = Receipt::from_source_name(&source.key);
        self.receipts.write_receipt(&source.version_hash, &ReceiptState::Unloaded, &receipt).await
    }

    /// Routes `sources`, which are in `inventory.unrouted`, even if they were refused or unloaded.
    pub async fn retry_sources(
        &self,
        inventory: &mut PipelineInventory,
        sources: Vec<ObjectInfo>,
        mode: RoutingMode,
        observe: impl FnMut(&str, &Result<AttemptOutcome>),
    ) -> Result<()> {
        for ObjectInfo { key, version_hash, .. } in sources.iter().filter(|_| mode == RoutingMode::Record) {
            self.receipts.remove_matching_receipts(key, |receipt| receipt.version_hash == *version_hash).await?;
        }
        let retried_keys: HashSet<&String> = sources.iter().map(|source| &source.key).collect();
        inventory.unrouted.sources.retain(|source| !retried_keys.contains(&source.key));
        let others = std::mem::replace(&mut inventory.unrouted, SourceInventory { sources, ..Default::default() });
        let result = self.route_pending(inventory, mode, &Deadline::default(), observe).await;
        inventory.unrouted = others;
        result
    }
}
