//! Wrappers that inject faults into an object store and a warehouse.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult,
};
use parking_lot::Mutex;
use snowchute_warehouse::{
    self as warehouse, AssertionKind, CatalogColumn, Dialect, Ident, IngestStatus, Namespace, PipeApi, ResultPage,
    Statement, TableDefinition, Warehouse, WarehouseError,
};
use tokio::task::JoinHandle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call fails and has no effect.
    FailBeforeEffect,
    /// The call takes effect, but returns an error.
    DropResponse,
    /// The call takes effect, and every later call of the process fails.
    Crash,
    /// A plan aborts after some of its statements.
    AbortPartway,
    /// The call returns an error, and its plan executes after a delay.
    ExecuteLate,
}

#[derive(Clone, Copy)]
pub enum FaultPlan {
    None,
    Random,
    /// Injects the fault only into the call with this index.
    AtCall(u64, Fault),
}

/// The fault plan and random state that all processes of a schedule share.
pub struct FaultInjector {
    pub plan: Mutex<FaultPlan>,
    pub random: Mutex<fastrand::Rng>,
    pub call_count: AtomicU64,
    pub fault_count: AtomicU64,
    pub delayed_tasks: Mutex<Vec<JoinHandle<()>>>,
    /// The last-modified time that the landing bucket reports for each ETag.
    pub modified_times: Mutex<HashMap<String, DateTime<Utc>>>,
}

impl FaultInjector {
    pub fn generate_index(&self, limit: usize) -> usize {
        self.random.lock().usize(..limit)
    }
}

pub struct Process {
    pub injector: Arc<FaultInjector>,
    pub has_crashed: AtomicBool,
}

impl Process {
    async fn choose_fault(&self, mean_interval: usize) -> Option<Fault> {
        let injector = &self.injector;
        let plan = *injector.plan.lock();
        if matches!(plan, FaultPlan::Random) && injector.generate_index(8) == 0 {
            tokio::time::sleep(Duration::from_millis(injector.generate_index(3) as u64)).await;
        }
        if self.has_crashed.load(SeqCst) {
            return Some(Fault::FailBeforeEffect);
        }
        let kinds =
            [Fault::FailBeforeEffect, Fault::DropResponse, Fault::Crash, Fault::AbortPartway, Fault::ExecuteLate];
        let fault = match (plan, injector.call_count.fetch_add(1, SeqCst)) {
            (FaultPlan::AtCall(fault_index, fault), call_index) if call_index == fault_index => fault,
            (FaultPlan::Random, _) if injector.generate_index(mean_interval) == 0 => {
                kinds[injector.generate_index(kinds.len())]
            }
            _ => return None,
        };
        injector.fault_count.fetch_add(1, SeqCst);
        self.has_crashed.fetch_or(fault == Fault::Crash, SeqCst);
        Some(fault)
    }

    async fn call_with_faults<T, E>(
        &self,
        operation: impl Future<Output = Result<T, E>>,
        build_error: fn() -> E,
    ) -> Result<T, E> {
        match self.choose_fault(25).await {
            None => operation.await,
            Some(Fault::FailBeforeEffect | Fault::AbortPartway) => Err(build_error()),
            Some(_) => operation.await.and(Err(build_error())),
        }
    }
}

pub struct FaultyStore {
    pub inner: Arc<dyn ObjectStore>,
    pub process: Arc<Process>,
    pub is_landing: bool,
}

fn build_store_error() -> object_store::Error {
    object_store::Error::Generic { store: "fault injector", source: "an injected fault".into() }
}

fn override_modified_time(mut meta: ObjectMeta, injector: &FaultInjector, is_landing: bool) -> ObjectMeta {
    if is_landing {
        meta.last_modified = injector.modified_times.lock()[meta.e_tag.as_ref().unwrap()];
    }
    meta
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "faulty {}", self.inner)
    }
}

type StoreResult<T> = object_store::Result<T>;

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> StoreResult<PutResult> {
        self.process.call_with_faults(self.inner.put_opts(path, payload, options), build_store_error).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> StoreResult<Box<dyn MultipartUpload>> {
        self.process.call_with_faults(self.inner.put_multipart_opts(path, options), build_store_error).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> StoreResult<GetResult> {
        let result = self.process.call_with_faults(self.inner.get_opts(path, options), build_store_error).await?;
        Ok(GetResult { meta: override_modified_time(result.meta, &self.process.injector, self.is_landing), ..result })
    }

    fn delete_stream(&self, paths: BoxStream<'static, StoreResult<Path>>) -> BoxStream<'static, StoreResult<Path>> {
        let (inner, process) = (self.inner.clone(), self.process.clone());
        let deleted = async move {
            process.call_with_faults(inner.delete_stream(paths).try_collect::<Vec<_>>(), build_store_error).await
        };
        deleted.map_ok(|paths| stream::iter(paths).map(Ok)).try_flatten_stream().boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, StoreResult<ObjectMeta>> {
        let (listing, process, is_landing) = (self.inner.list(prefix), self.process.clone(), self.is_landing);
        let listed = async move {
            let metas: Vec<_> = process.call_with_faults(listing.try_collect(), build_store_error).await?;
            Ok(stream::iter(metas).map(move |meta| Ok(override_modified_time(meta, &process.injector, is_landing))))
        };
        listed.try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> StoreResult<ListResult> {
        self.process.call_with_faults(self.inner.list_with_delimiter(prefix), build_store_error).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> StoreResult<()> {
        self.process.call_with_faults(self.inner.copy_opts(from, to, options), build_store_error).await
    }
}

pub struct FaultyWarehouse {
    pub inner: Arc<dyn Warehouse>,
    pub process: Arc<Process>,
    pub checks_ledger: bool,
}

fn build_warehouse_error() -> WarehouseError {
    WarehouseError::Unavailable("an injected fault".into())
}

#[async_trait]
impl Warehouse for FaultyWarehouse {
    fn get_dialect(&self) -> &'static dyn Dialect {
        self.inner.get_dialect()
    }

    fn get_namespace(&self) -> &Namespace {
        self.inner.get_namespace()
    }

    fn is_policy_exempt(&self) -> bool {
        self.inner.is_policy_exempt()
    }

    fn get_identity(&self) -> String {
        self.inner.get_identity()
    }

    async fn execute_plan(&self, plan: &[Statement], tag: &str) -> warehouse::Result<()> {
        let (mut plan, injector) = (plan.to_vec(), &self.process.injector);
        plan.retain(|statement| {
            self.checks_ledger || !matches!(statement, Statement::Assert { kind: AssertionKind::Ledger, .. })
        });
        match self.process.choose_fault(6).await {
            None => return self.inner.execute_plan(&plan, tag).await,
            Some(Fault::FailBeforeEffect) => {}
            Some(Fault::DropResponse | Fault::Crash) => drop(self.inner.execute_plan(&plan, tag).await),
            Some(Fault::AbortPartway) => {
                plan.truncate(injector.generate_index(plan.len()));
                plan.push(Statement::Assert {
                    kind: AssertionKind::RowCount,
                    row_source: "(SELECT 1) AS one".to_owned(),
                    expected_count: 0,
                });
                drop(self.inner.execute_plan(&plan, tag).await);
            }
            Some(Fault::ExecuteLate) => {
                let (inner, delay) = (self.inner.clone(), Duration::from_millis(injector.generate_index(30) as u64));
                injector.delayed_tasks.lock().push(tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    drop(inner.execute_plan(&plan, "delayed").await);
                }));
            }
        }
        Err(build_warehouse_error())
    }

    fn stream_query<'a>(&'a self, sql: &'a str, tag: &'a str) -> BoxStream<'a, warehouse::Result<ResultPage>> {
        let pages = self.process.call_with_faults(
            async { self.inner.stream_query(sql, tag).try_collect::<Vec<_>>().await },
            build_warehouse_error,
        );
        pages.map_ok(|pages| stream::iter(pages).map(Ok)).try_flatten_stream().boxed()
    }

    async fn describe_table(&self, table: &Ident, tag: &str) -> warehouse::Result<Option<Vec<CatalogColumn>>> {
        // This delay lets another process change the schema after this one has read the ledger.
        if self.process.injector.generate_index(6) == 0 {
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
        self.process.call_with_faults(self.inner.describe_table(table, tag), build_warehouse_error).await
    }

    async fn fetch_table_definition(&self, table: &Ident, tag: &str) -> warehouse::Result<TableDefinition> {
        self.process.call_with_faults(self.inner.fetch_table_definition(table, tag), build_warehouse_error).await
    }

    async fn verify_session_parameters(&self) -> warehouse::Result<()> {
        self.process.call_with_faults(self.inner.verify_session_parameters(), build_warehouse_error).await
    }

    fn get_pipe_api(&self) -> Option<&dyn PipeApi> {
        self.inner.get_pipe_api().and(Some(self))
    }
}

#[async_trait]
impl PipeApi for FaultyWarehouse {
    async fn submit_files(&self, pipe: &str, paths: &[String]) -> warehouse::Result<()> {
        self.process
            .call_with_faults(self.inner.get_pipe_api().unwrap().submit_files(pipe, paths), build_warehouse_error)
            .await
    }

    async fn fetch_history(&self, pipe: &str, since: DateTime<Utc>) -> warehouse::Result<Vec<(String, IngestStatus)>> {
        self.process
            .call_with_faults(self.inner.get_pipe_api().unwrap().fetch_history(pipe, since), build_warehouse_error)
            .await
    }
}
