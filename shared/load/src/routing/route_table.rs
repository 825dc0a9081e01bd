//! Maps the routes of one pipeline to the loaders of their tables, and claims the tables of new routes.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use snowchute_config::{Config, Pipeline};
use snowchute_core::Result;

use super::admission::{ClaimPlan, bind_route, check_existing_table, has_claimed_tables, list_claimed_pipelines};
use crate::claim_log::Claims;
use crate::loader_factory::LoaderFactory;
use crate::pipeline_loader::PipelineLoader;
use crate::table::Table;

const MAX_CONCURRENT_CHECKS: usize = 16;

/// The value of each placeholder of `table`.
pub type RouteValues = Vec<String>;

/// The loader of a route, or the reason why it may not load.
pub type Admission = Result<Arc<PipelineLoader>, String>;

/// Which of the admitted routes of one request are recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClaimPolicy {
    Each,
    /// None is recorded if any is refused, because they are the tables of one source.
    AllOrNone,
    /// None is recorded, for a dry run.
    Preview,
}

pub struct RouteTable {
    pub pipeline: Arc<Pipeline>,
    pub factory: Arc<LoaderFactory>,
    /// The routes that are known to have claimed all of their tables.
    loaders: Mutex<HashMap<RouteValues, Arc<PipelineLoader>>>,
}

impl RouteTable {
    pub fn new(pipeline: &Pipeline, factory: &Arc<LoaderFactory>) -> Self {
        Self { pipeline: Arc::new(pipeline.clone()), factory: factory.clone(), loaders: Mutex::default() }
    }

    /// Lists the loaders of the claimed routes, in the order of their tables' names.
    pub async fn list_loaders(&self) -> Result<Vec<Arc<PipelineLoader>>> {
        let claims = self.factory.claim_log.read_claims().await?;
        let mut pipelines = list_claimed_pipelines(self.get_config(), &self.pipeline, &claims);
        pipelines.retain(|bound| has_claimed_tables(self.get_config(), bound, &claims));
        pipelines.iter().map(|bound| self.get_loader(bound)).collect()
    }

    /// Returns the loader of `values` if they have claimed their tables. Sends no request for a known route.
    pub async fn find_loader(&self, values: &RouteValues) -> Result<Option<Arc<PipelineLoader>>> {
        if let Some(loader) = self.loaders.lock().get(values) {
            return Ok(Some(loader.clone()));
        }
        let Ok(bound) = bind_route(self.get_config(), &self.pipeline, values) else { return Ok(None) };
        let claims = self.factory.claim_log.read_claims().await?;
        has_claimed_tables(self.get_config(), &bound, &claims).then(|| self.get_loader(&bound)).transpose()
    }

    /// Returns an admission for each of `routes`, which must be distinct. If two conflict, the earlier is admitted.
    pub async fn claim_routes(&self, routes: &[RouteValues], policy: ClaimPolicy) -> Result<Vec<Admission>> {
        let config = self.get_config();
        let bound: Vec<_> = routes.iter().map(|values| bind_route(config, &self.pipeline, values)).collect();
        // The results of `check_warehouse`, by index. It runs only for the routes that pass all other checks.
        let mut checks = HashMap::new();
        loop {
            let decide = |claims: &Claims| self.plan_claims(claims, &bound, &checks, policy);
            let (results, unchecked) = self.factory.claim_log.append_claims(decide).await?;
            if unchecked.is_empty() {
                let is_recorded = policy == ClaimPolicy::Each
                    || (policy == ClaimPolicy::AllOrNone && results.iter().all(Result::is_ok));
                let admit_route = |result: Result<&Pipeline, String>| match result {
                    Ok(bound) if is_recorded => self.get_loader(bound).map(Ok),
                    Ok(bound) => self.factory.build_pipeline_loader(bound).map(|loader| Ok(Arc::new(loader))),
                    Err(reason) => Ok(Err(reason)),
                };
                return results.into_iter().map(admit_route).collect();
            }
            let requests = unchecked.into_iter().map(|(index, bound)| {
                async move { self.check_warehouse(bound).await.map(|check| (index, check)) }.boxed()
            });
            let results = stream::iter(Vec::from_iter(requests)).buffer_unordered(MAX_CONCURRENT_CHECKS);
            checks.extend(results.try_collect::<Vec<_>>().await?);
        }
    }

    /// Returns the claims to record, the result of each route, and the routes that `checks` lacks. Nothing is recorded
    /// until it lacks none.
    #[expect(clippy::type_complexity, reason = "the tuple is destructured by the only caller")]
    fn plan_claims<'a>(
        &self,
        claims: &Claims,
        bound: &'a [Result<Pipeline, String>],
        checks: &HashMap<usize, Result<(), String>>,
        policy: ClaimPolicy,
    ) -> (Claims, (Vec<Result<&'a Pipeline, String>>, Vec<(usize, &'a Pipeline)>)) {
        let (mut plan, mut unchecked) = (ClaimPlan::new(self.get_config(), &self.pipeline, claims), Vec::new());
        let plan_route = |(index, bound): (usize, &'a Result<Pipeline, String>)| {
            let bound = bound.as_ref().map_err(String::clone)?;
            // A claim precedes its table, so a check that found a concurrent load's new table is ignored here.
            if !has_claimed_tables(self.get_config(), bound, claims) {
                checks.get(&index).cloned().unwrap_or(Ok(()))?;
                plan.add_route(bound)?;
                unchecked.extend((!checks.contains_key(&index)).then_some((index, bound)));
            }
            Ok(bound)
        };
        let results: Vec<Result<_, String>> = bound.iter().enumerate().map(plan_route).collect();
        let is_recorded = match policy {
            ClaimPolicy::Each => true,
            ClaimPolicy::AllOrNone => results.iter().all(Result::is_ok),
            ClaimPolicy::Preview => false,
        };
        let new_claims = if is_recorded && unchecked.is_empty() { plan.new_claims } else { Claims::new() };
        (new_claims, (results, unchecked))
    }

    /// Checks the tables of `bound` that already exist. Their ledgers outlive the claim log.
    async fn check_warehouse(&self, bound: &Pipeline) -> Result<Result<(), String>> {
        for name in bound.list_table_names() {
            let mut pipeline = bound.clone();
            pipeline.table = Some(name.clone());
            let state = Table::new(&self.factory.warehouse, self.get_config(), &pipeline)?.read_table_state().await?;
            match state.schema.owner.as_ref() {
                // The owner of a table also owns its child tables.
                Some(owner) if bound.is_table_owner(owner) => break,
                _ if !state.exists && !state.is_recorded => {}
                owner => {
                    if let Err(reason) = check_existing_table(self.get_config(), bound, &name, owner) {
                        return Ok(Err(reason));
                    }
                }
            }
        }
        Ok(Ok(()))
    }

    fn get_loader(&self, bound: &Pipeline) -> Result<Arc<PipelineLoader>> {
        let values = bound.get_table_owner().map(|owner| owner.values).unwrap_or_default();
        let mut loaders = self.loaders.lock();
        if !loaders.contains_key(&values) {
            loaders.insert(values.clone(), Arc::new(self.factory.build_pipeline_loader(bound)?));
        }
        Ok(loaders[&values].clone())
    }

    fn get_config(&self) -> &Config {
        &self.factory.project.config
    }
}
