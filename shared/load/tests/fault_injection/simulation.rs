//! Runs one scenario: processes crash and restart, events are duplicated, reordered and lost, and a final sweep runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_trait::async_trait;
use chrono::DateTime;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use snowchute_core::receipts::ReceiptState;
use snowchute_core::{Cloud, Config, Deadline, Error, ExecutionMode, Identity, Project, Result, Secret, Secrets};
use snowchute_load::{LoadOperation, Loader, ReconcileOptions, reconcile_table, unload_loads};
use snowchute_warehouse::Warehouse;

use crate::comparison::{compare_children, compare_observed_rows, compare_with_model};
use crate::fault_injector::{FaultInjector, FaultPlan, FaultyStore, FaultyWarehouse, Process};
use crate::file::{File, Loss};
use crate::scenario::{PipelineVariant, Scenario};

pub enum Engine {
    Sqlite,
    SqliteWithoutLedgerCheck,
    /// The directory of a project whose config points to the Snowflake fake and has no pipelines.
    SnowflakeFake(PathBuf),
}

impl Engine {
    pub fn from_fake_project() -> Self {
        Self::SnowflakeFake(std::env::var("SNOWCHUTE_FAKE_PROJECT").unwrap().into())
    }
}

/// Reads the Snowflake fake's key from an environment variable, and provides no cloud identity.
struct EnvironmentSecrets;

#[async_trait]
impl Secrets for EnvironmentSecrets {
    async fn get_secret(&self, name: &str) -> Result<Secret> {
        Ok(Secret::new(std::env::var(name).unwrap()))
    }

    async fn refresh_secret(&self, name: &str) -> Result<Secret> {
        self.get_secret(name).await
    }

    async fn put_secret(&self, name: &str, _: &Secret) -> Result<()> {
        Err(Error::Retryable(format!("{name} is read-only")))
    }
}

#[async_trait]
impl Identity for EnvironmentSecrets {
    async fn get_snowflake_token(&self, cloud: Cloud) -> Result<Secret> {
        Err(Error::Retryable(format!("the simulation has no {cloud:?} identity")))
    }
}

struct Simulation<'a> {
    engine: &'a Engine,
    config: Config,
    table: &'a str,
    injector: Arc<FaultInjector>,
    landing_store: Arc<InMemory>,
    work_store: Arc<InMemory>,
}

type RunningProcess = (Arc<Process>, Arc<Loader>);

impl Simulation<'_> {
    fn open_project(&self, process: Option<&Arc<Process>>) -> Arc<Project> {
        let mut project =
            Project::new(self.config.clone(), [], Arc::new(EnvironmentSecrets), Arc::new(EnvironmentSecrets)).unwrap();
        let wrap_store = |inner: Arc<dyn ObjectStore>, is_landing| match process {
            Some(process) => Arc::new(FaultyStore { inner, process: process.clone(), is_landing }),
            None => inner,
        };
        // The Snowflake fake reads its stage from the real directory.
        let select_work_store = |local_store| {
            if matches!(self.engine, Engine::SnowflakeFake(_)) { local_store } else { self.work_store.clone() as _ }
        };
        project.landing_bucket = project.landing_bucket.with_layer(|_| wrap_store(self.landing_store.clone(), true));
        project.work_bucket =
            project.work_bucket.with_layer(|local_store| wrap_store(select_work_store(local_store), false));
        Arc::new(project)
    }

    fn open_warehouse(&self) -> Arc<dyn Warehouse> {
        snowchute_warehouse::open_warehouse(&self.open_project(None)).unwrap()
    }

    fn start_process(&self) -> RunningProcess {
        let process = Arc::new(Process { injector: self.injector.clone(), has_crashed: false.into() });
        let checks_ledger = !matches!(self.engine, Engine::SqliteWithoutLedgerCheck);
        let warehouse = FaultyWarehouse { inner: self.open_warehouse(), process: process.clone(), checks_ledger };
        let loader = Loader::with_warehouse(self.open_project(Some(&process)), Arc::new(warehouse)).unwrap();
        (process, Arc::new(loader))
    }

    async fn write_file(&self, file: &File) {
        let path = self.config.root.join("landing").join(&file.name);
        let path = object_store::path::Path::from_absolute_path(path).unwrap();
        // The store numbers its ETags from 0, and the time must be registered before the object becomes visible.
        let e_tag = {
            let mut times = self.injector.modified_times.lock();
            let e_tag = format!("\"{}\"", times.len());
            times.insert(e_tag.clone(), DateTime::from_timestamp(file.get_unix_time(), 0).unwrap());
            e_tag
        };
        assert_eq!(self.landing_store.put(&path, file.to_json_lines().into()).await.unwrap().e_tag, Some(e_tag));
    }

    async fn run_events(&self, scenario: &Scenario, is_random: bool) -> Result<(), String> {
        let injector = &self.injector;
        let mut processes: Vec<RunningProcess> =
            (0..if is_random { 3 } else { 1 }).map(|_| self.start_process()).collect();
        let (mut events, mut invocations) = (Vec::new(), Vec::new());
        let deadline =
            Deadline::from_mode(ExecutionMode::Function { timeout: Duration::from_secs(600) }, Default::default());
        for (file_index, file) in scenario.writes.iter().enumerate() {
            if file.waits_for_sweep {
                futures::future::try_join_all(invocations.drain(..)).await.unwrap();
                self.run_sweep(scenario.variant, false).await?;
            }
            self.write_file(file).await;
            // The file gets no event if the event is lost, and several if it is duplicated.
            events.extend(std::iter::repeat_n(
                Some(file.name.clone()),
                if is_random { injector.generate_index(4) } else { 1 },
            ));
            events.extend((is_random && injector.generate_index(5) == 0).then_some(None));
            let is_last = file_index + 1 == scenario.writes.len();
            for _ in 0..if is_last || !is_random { events.len() } else { injector.generate_index(events.len() + 1) } {
                let (event, process_index) = (
                    events.swap_remove(injector.generate_index(events.len())),
                    injector.generate_index(processes.len()),
                );
                if processes[process_index].0.has_crashed.load(SeqCst) {
                    processes[process_index] = self.start_process();
                }
                let (loader, deadline) = (processes[process_index].1.clone(), deadline.clone());
                invocations.push(tokio::spawn(async move {
                    // An error requests redelivery, which the final sweep replaces.
                    let _ = match event {
                        Some(name) => loader.handle_object_event("landing", &name, &deadline).await,
                        None => loader.handle_timer(None, &deadline).await,
                    };
                }));
            }
            if is_last || !is_random || file.loss.is_some() || injector.generate_index(2) == 0 {
                futures::future::try_join_all(invocations.drain(..)).await.unwrap();
            }
            if let Some(loss) = file.loss {
                self.lose_and_reconcile(loss, scenario.variant, &processes).await?;
            }
        }
        Ok(())
    }

    /// Destroys stored state under running processes, lets them sweep, and runs `reconcile` until it succeeds.
    async fn lose_and_reconcile(
        &self,
        loss: Loss,
        variant: PipelineVariant,
        processes: &[RunningProcess],
    ) -> Result<(), String> {
        if loss != Loss::WorkBucket || variant.uses_snowpipe() {
            self.run_sweep(variant, false).await?;
        }
        let ledger = match self.engine {
            Engine::SnowflakeFake(_) => format!("snowchute.public__{}", self.table),
            _ => format!("_snowchute_{}", self.table),
        };
        if loss != Loss::WorkBucket {
            // The second is the ledger of the child table, if there is one.
            for suffix in &["", "_items"][..1 + self.injector.generate_index(2)] {
                let sql = format!("DROP TABLE IF EXISTS {ledger}{suffix}");
                self.open_warehouse().query_rows(&sql, "test").await.unwrap();
            }
        }
        if loss != Loss::Ledger {
            let work_bucket = &self.open_project(None).work_bucket;
            work_bucket
                .delete_objects(work_bucket.list_objects("").await.unwrap().into_iter().map(|object| object.key))
                .await
                .unwrap();
        }
        for (_, loader) in processes {
            // The sweep may fail, but must not load any source twice.
            let _ = loader.handle_timer(None, &Deadline::default()).await;
        }
        let reconcile = async |loader: &Loader| {
            reconcile_table(loader.get_pipeline_loaders()[0], ReconcileOptions::default()).await.map(drop)
        };
        self.run_command("reconcile", reconcile).await
    }

    /// Unloads a file and then reloads it. The table must first be as if the file had never been written.
    async fn unload_and_reload(&self, scenario: &Scenario, plan: FaultPlan) -> Result<(), String> {
        let Some((rules, file)) = scenario.variant.get_rules().zip(scenario.choose_unloaded_file()) else {
            return Ok(());
        };
        let (warehouse, mut sources) = (self.open_warehouse(), scenario.list_distinct_versions());
        *self.injector.plan.lock() = plan;
        let unload = async |loader: &Loader| {
            let loader = loader.get_pipeline_loaders()[0];
            let mut loads = loader.list_entries().await?;
            loads.retain(|load| load.source_name == file.name);
            unload_loads(loader, &loads).await
        };
        self.run_command("unload", unload).await?;
        self.stop_faults().await;
        sources.retain(|source| source.name != file.name);
        let comparison = compare_observed_rows(rules, &sources, &*warehouse, self.table).await;
        let comparison = comparison.and(compare_children(scenario, &*warehouse, self.table).await);
        comparison.map_err(|mismatch| format!("after unloading {}, {mismatch}", file.name))?;

        *self.injector.plan.lock() = plan;
        let reload = async |loader: &Loader| {
            let loader = loader.get_pipeline_loaders()[0];
            let source = loader.get_source_bucket().head_object(&file.name).await?.unwrap();
            loader.load_source(loader.get_source_bucket(), &source, LoadOperation::Correct).await.map(drop)
        };
        self.run_command("reload", reload).await?;
        self.stop_faults().await;
        let comparison =
            compare_observed_rows(rules, &scenario.list_distinct_versions(), &*warehouse, self.table).await;
        let comparison = comparison.and(compare_children(scenario, &*warehouse, self.table).await);
        comparison.map_err(|mismatch| format!("after reloading {}, {mismatch}", file.name))
    }

    /// Runs `command` in a new process. If it fails, runs it again without faults, as a user would.
    async fn run_command(&self, name: &str, command: impl AsyncFn(&Loader) -> Result<()>) -> Result<(), String> {
        if command(&self.start_process().1).await.is_err() {
            let plan = self.stop_faults().await;
            command(&self.start_process().1).await.map_err(|error| format!("{name} failed: {error}"))?;
            *self.injector.plan.lock() = plan;
        }
        Ok(())
    }

    /// Disables fault injection, waits for delayed statements, and returns the previous plan.
    async fn stop_faults(&self) -> FaultPlan {
        let plan = std::mem::replace(&mut *self.injector.plan.lock(), FaultPlan::None);
        let delayed_tasks = std::mem::take(&mut *self.injector.delayed_tasks.lock());
        futures::future::try_join_all(delayed_tasks).await.unwrap();
        plan
    }

    /// Sweeps without faults. One sweep must suffice, except while Snowpipe is ingesting. Unless `is_last`, a directory
    /// may still lack its completion marker.
    async fn run_sweep(&self, variant: PipelineVariant, is_last: bool) -> Result<Arc<Loader>, String> {
        let plan = std::mem::replace(&mut *self.injector.plan.lock(), FaultPlan::None);
        let (_, loader) = self.start_process();
        for _ in 0..if variant.uses_snowpipe() { 200 } else { 1 } {
            loader
                .handle_timer(None, &Deadline::default())
                .await
                .map_err(|error| format!("the sweep failed: {error}"))?;
            let inventory = loader.get_pipeline_loaders()[0].list_inventory().await.unwrap();
            let is_loaded = |source| {
                inventory.find_final_receipt(source, "").is_some_and(|receipt| receipt.state == ReceiptState::Loaded)
            };
            if (inventory.sources.iter().all(is_loaded) || (variant == PipelineVariant::MarkedReplace && !is_last))
                && inventory.receipts.iter_receipts().all(|(_, receipt)| receipt.state != ReceiptState::Submitted)
            {
                self.stop_faults().await;
                *self.injector.plan.lock() = if is_last { FaultPlan::None } else { plan };
                return Ok(loader);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Err("the sweep left a source without its receipt".to_owned())
    }
}

/// Returns the number of injected faults, or a description of the mismatch.
pub async fn run_scenario(engine: &Engine, scenario: &Scenario, plan: FaultPlan) -> Result<u64, String> {
    let directory = tempfile::tempdir().unwrap();
    let (root, preamble): (&Path, _) = match engine {
        Engine::SnowflakeFake(root) => (root, std::fs::read_to_string(root.join("snowchute.toml")).unwrap()),
        _ => (directory.path(), String::new()),
    };
    let table =
        format!("t{}_{:?}", scenario.seed, scenario.variant).to_lowercase().split('(').next().unwrap().to_owned();
    let mut config =
        Config::parse_toml(&(preamble + &scenario.build_pipeline_config(&table)), "the scenario", root, None).unwrap();
    config.storage.landing = "landing".parse().unwrap();
    let (call_count, fault_count, delayed_tasks, modified_times) = Default::default();
    let random = Mutex::new(fastrand::Rng::with_seed(scenario.seed));
    let injector = Arc::new(FaultInjector {
        plan: Mutex::new(plan),
        random,
        call_count,
        fault_count,
        delayed_tasks,
        modified_times,
    });
    let simulation = Simulation {
        engine,
        config,
        table: &table,
        injector,
        landing_store: Arc::default(),
        work_store: Arc::default(),
    };
    let warehouse = simulation.open_warehouse();
    if scenario.variant == PipelineVariant::AppendWithHooks {
        warehouse.query_rows(&format!("CREATE TABLE {table}_audit (name VARCHAR)"), "test").await.unwrap();
    }

    let outcome = async {
        simulation.run_events(scenario, matches!(plan, FaultPlan::Random)).await?;
        compare_with_model(scenario, &*simulation.run_sweep(scenario.variant, true).await?, &table).await?;
        simulation.unload_and_reload(scenario, plan).await
    };
    outcome.await.map_err(|mismatch| format!("{mismatch}\n{:?} of {:#?}", scenario.variant, scenario.writes))?;
    Ok(simulation.injector.fault_count.load(SeqCst))
}
