//! Runs one seeded schedule: a random config, random events, a final fetch without faults, and the comparison.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::DateTime;
use object_store::memory::InMemory;
use snowchute_core::{Cloud, Config, Deadline, Error, Identity, Project, Result, Secret, Secrets, manifest};
use snowchute_fetch::{FetchOptions, Fetcher, SlotSelection};
use snowchute_load::{LoadSelector, Loader};
use snowchute_warehouse::{Datum, Warehouse, open_warehouse};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::model_api::{ApiOptions, ApiServer, ModelApi, SHOPS, START_TIME, Suspension};

const EVENT_COUNTS: std::ops::Range<usize> = 3..10;

struct NoCredentials;

#[async_trait]
impl Secrets for NoCredentials {
    async fn get_secret(&self, name: &str) -> Result<Secret> {
        Err(Error::Retryable(format!("there is no secret {name}")))
    }

    async fn refresh_secret(&self, name: &str) -> Result<Secret> {
        self.get_secret(name).await
    }

    async fn put_secret(&self, name: &str, _: &Secret) -> Result<()> {
        self.get_secret(name).await.map(drop)
    }
}

#[async_trait]
impl Identity for NoCredentials {
    async fn get_snowflake_token(&self, cloud: Cloud) -> Result<Secret> {
        self.get_secret(&format!("{cloud:?}")).await
    }
}

struct Simulation<'a> {
    server: &'a ApiServer,
    root: &'a Path,
    random: fastrand::Rng,
    /// The pipeline's config, without the page size.
    config_text: String,
    page_size: u32,
    work_store: Arc<InMemory>,
    slot_index: i64,
    /// A fetch whose response is suspended, and the sender that releases the response.
    suspended: Option<(JoinHandle<Result<()>>, oneshot::Sender<()>)>,
    events: Vec<&'static str>,
}

impl Simulation<'_> {
    fn open_project(&self) -> Arc<Project> {
        let text = format!("{}fetch.query.limit = {}", self.config_text, self.page_size);
        let config = Config::parse_toml(&text, "the schedule", self.root, None).unwrap();
        let mut project = Project::new(config, [], Arc::new(NoCredentials), Arc::new(NoCredentials)).unwrap();
        project.work_bucket = project.work_bucket.with_layer(|_| self.work_store.clone());
        Arc::new(project)
    }

    fn open_loader(&self, warehouse: &Arc<dyn Warehouse>) -> Loader {
        Loader::with_warehouse(self.open_project(), warehouse.clone()).unwrap()
    }

    /// Starts a new process for the current slot.
    fn spawn_fetch(&self, full_refresh: bool) -> JoinHandle<Result<()>> {
        let (project, slot) = (self.open_project(), DateTime::from_timestamp(START_TIME + 3600 * self.slot_index, 0));
        tokio::spawn(async move {
            let (fetcher, options) =
                (Fetcher::new(project.clone()), FetchOptions { full_refresh, ..Default::default() });
            let pipeline = project.config.get_pipeline("feed").unwrap();
            let summary =
                fetcher.fetch_slots(pipeline, SlotSelection::Timer(slot), &options, &Deadline::default()).await;
            summary?.failure_summary.map_or(Ok(()), |reason| Err(Error::Retryable(reason)))
        })
    }

    async fn run_fetch(&mut self, full_refresh: bool) {
        let is_complete = self.spawn_fetch(full_refresh).await.unwrap().is_ok();
        self.events.extend(self.suspended.is_some().then_some("overlap"));
        self.events.push(if is_complete { "fetch" } else { "failed fetch" });
    }

    async fn start_slow_fetch(&mut self) {
        let ((reached, on_reached), (release, released)) = (oneshot::channel(), oneshot::channel());
        let skipped_request_count = self.random.u32(..2);
        self.server.lock_model().suspension = Some(Suspension { skipped_request_count, reached, released });
        let mut task = self.spawn_fetch(false);
        tokio::select! {
            _ = on_reached => self.suspended = Some((task, release)),
            _ = &mut task => self.server.lock_model().suspension = None,
        }
        self.events.push("slow fetch");
    }

    async fn finish_slow_fetch(&mut self) {
        if let Some((task, release)) = self.suspended.take() {
            release.send(()).unwrap();
            drop(task.await.unwrap());
            self.events.push("slow fetch ends");
        }
    }

    async fn run_event(&mut self, warehouse: &Arc<dyn Warehouse>) -> Result<()> {
        for _ in 0..self.random.u32(..3) {
            self.server.lock_model().write_record();
        }
        // Otherwise the timer of the same slot is delivered again.
        if self.random.u32(..3) > 0 {
            self.slot_index += 1;
            self.events.push("next slot");
        }
        match self.random.u32(..20) {
            0..7 => self.run_fetch(false).await,
            7..10 if self.suspended.is_none() => self.start_slow_fetch().await,
            7..10 => self.finish_slow_fetch().await,
            10..13 => {
                let (loader, project) = (self.open_loader(warehouse), self.open_project());
                let manifests = project.work_bucket.list_objects(manifest::MANIFESTS_PREFIX).await?;
                let mut keys: Vec<_> = manifests.into_iter().map(|object| object.key).collect();
                self.random.shuffle(&mut keys);
                for key in keys.iter().take(2) {
                    loader.get_pipeline_loaders()[0].load_object(key, &Deadline::default()).await?;
                }
                self.events.push("load out of order");
            }
            13..15 => {
                self.page_size = 2 + (self.page_size + self.random.u32(..2) + 2) % 3;
                self.events.push("edit");
            }
            15..17 => {
                let loader = self.open_loader(warehouse);
                loader.handle_timer(None, &Deadline::default()).await?;
                let pipeline_loader = loader.get_pipeline_loaders()[0];
                let sources = pipeline_loader.list_inventory().await?.sources;
                let loads = snowchute_load::select_loads(pipeline_loader, &LoadSelector::All, &sources).await?;
                if !loads.is_empty() {
                    snowchute_load::unload_loads(pipeline_loader, &[loads[self.random.usize(..loads.len())].clone()])
                        .await?;
                    self.events.push("unload");
                }
            }
            17 => {
                self.finish_slow_fetch().await;
                self.open_loader(warehouse).handle_timer(None, &Deadline::default()).await?;
                self.open_project().work_bucket.delete_prefix("").await?;
                // Once their manifests are lost, the loads of two requests for one slot have no defined order.
                self.slot_index += i64::from(self.events.contains(&"edit"));
                self.events.push("lost work bucket");
            }
            _ => {
                self.run_fetch(true).await;
                self.events.push("full refresh");
            }
        }
        Ok(())
    }

    async fn run_events(&mut self, warehouse: &Arc<dyn Warehouse>) -> Result<Vec<Vec<Datum>>> {
        for _ in 0..self.random.usize(EVENT_COUNTS) {
            self.run_event(warehouse).await?;
        }
        self.finish_slow_fetch().await;
        self.server.lock_model().write_record();
        self.server.lock_model().injects_faults = false;
        self.slot_index += 1;
        self.spawn_fetch(false).await.unwrap()?;
        self.open_loader(warehouse).handle_timer(None, &Deadline::default()).await?;
        let columns = "CAST(id AS TEXT), CAST(value AS TEXT), CAST(updated AS TEXT)";
        Ok(warehouse.query_rows(&format!("SELECT {columns} FROM feed"), "test").await?)
    }
}

fn build_config(url: &str, model: &ModelApi, has_shops: bool) -> String {
    let mut text = format!(
        r#"[pipelines.feed]
        schedule = "0 * * * *"
        table = "feed"
        records = "data"
        columns.id = "integer"
        fetch.url = "{url}"
        fetch.retries = 0
        fetch.concurrency = 1
        fetch.query.since = "{{cursor}}"
        fetch.paging = {{ type = "cursor", next = "next" }}
        fetch.incremental = {{ field = "updated", start = {} }}
        "#,
        model.format_time(START_TIME)
    );
    if model.options.updates_records {
        text += "mode = 'merge'\nkey = ['id']\n";
    }
    if has_shops {
        text += &format!("fetch.query.shop = '{{shop}}'\nfetch.for_each.shop = {SHOPS:?}\nfetch.max_failed = 1\n");
    }
    text
}

/// Returns the events that ran, or a description of how the table differs from the model.
pub async fn run_schedule(server: &ApiServer, seed: u64) -> Result<Vec<&'static str>, String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let (has_ids, has_shops) = (random.u32(..4) > 0, random.bool());
    let updates_records = has_ids && random.u32(..3) == 0;
    let options = ApiOptions {
        is_since_inclusive: random.bool(),
        has_unix_times: random.bool(),
        has_ids,
        updates_records,
        pages_by_offset: has_ids && !updates_records && random.bool(),
    };
    let model =
        ModelApi { options, random: random.fork(), clock: START_TIME + 60, injects_faults: true, ..Default::default() };
    let config_text = build_config(&server.url, &model, has_shops);
    *server.lock_model() = model;
    let root = tempfile::tempdir().unwrap();
    let (work_store, suspended, events) = Default::default();
    let mut simulation = Simulation {
        server,
        root: root.path(),
        random,
        config_text,
        page_size: 2,
        work_store,
        slot_index: 1,
        suspended,
        events,
    };
    let warehouse = open_warehouse(&simulation.open_project()).unwrap();
    let rows = simulation.run_events(&warehouse).await;
    let context = format!("{options:?}, has_shops: {has_shops}, after {:?}", simulation.events);

    let parse_row = |row: &Vec<Datum>| {
        let parse_text = |_| DateTime::parse_from_rfc3339(row[2].as_str()).unwrap().timestamp();
        (
            row[0].as_str().parse().ok(),
            row[1].as_str().parse().unwrap(),
            row[2].as_str().parse().unwrap_or_else(parse_text),
        )
    };
    let mut actual: Vec<(Option<usize>, u32, i64)> =
        rows.map_err(|error| format!("{error}\n{context}"))?.iter().map(parse_row).collect();
    let records = server.lock_model().records.clone();
    let mut expected: Vec<_> =
        records.iter().enumerate().map(|(id, record)| (has_ids.then_some(id), record.value, record.time)).collect();
    actual.sort();
    expected.sort();
    match actual == expected {
        true => Ok(simulation.events),
        false => Err(format!("the rows differ:\n  actual {actual:?}\nexpected {expected:?}\n{context}")),
    }
}
