//! The functions that the pipelines require, each with its least-privilege permissions.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use snowchute_config::{FileSource, Pipeline, Schedule, SecretName, SourceConfig};
use snowchute_core::storage::Location;
use snowchute_core::{Cloud, Config, Result};
use snowchute_host::smoke_test::SmokeTestKeys;

use super::cron;
use super::error::build_config_error;

/// Cloud Storage's limit for one event type in one bucket.
const MAX_GCS_NOTIFICATIONS: usize = 10;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct BucketPrefix {
    bucket: String,
    prefix: String,
}

impl BucketPrefix {
    pub fn from_location(config_key: &str, location: &Location, expected_cloud: Cloud) -> Result<Self> {
        match location {
            Location::Bucket { cloud, name, prefix } if *cloud == expected_cloud => {
                Ok(Self { bucket: name.clone(), prefix: prefix.clone() })
            }
            _ => {
                let example =
                    Location::Bucket { cloud: expected_cloud, name: "NAME".to_owned(), prefix: String::new() };
                Err(build_config_error(
                    config_key,
                    format!("`{location}` is not a bucket of this cloud, such as {example}"),
                ))
            }
        }
    }

    fn contains_location(&self, other: &Self) -> bool {
        self.bucket == other.bucket && other.prefix.starts_with(&self.prefix)
    }

    fn join_prefix(&self, name: &str) -> Self {
        Self { bucket: self.bucket.clone(), prefix: format!("{}{name}/", self.prefix) }
    }
}

#[derive(Default, Serialize)]
pub struct Function {
    watch: BTreeSet<BucketPrefix>,
    read: BTreeSet<BucketPrefix>,
    write: BTreeSet<BucketPrefix>,
    secrets: BTreeMap<String, SecretUse>,
    timers: BTreeSet<Timer>,
}

#[derive(Default, Serialize)]
struct SecretUse {
    written_back: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Timer {
    pipeline: Option<String>,
    cron: String,
}

/// Returns the required functions, keyed by binary name.
pub fn list_required_functions(config: &Config, cloud: Cloud) -> Result<BTreeMap<&'static str, Function>> {
    let work_bucket = BucketPrefix::from_location("storage.work", &config.storage.work, cloud)?;
    let sweep_timer = Timer::new(None, &config.sweep.get_schedule(), cloud)?;
    let mut functions = BTreeMap::<_, Function>::new();
    for pipeline in config.pipelines.values() {
        if pipeline.has_table() {
            let loader = functions.entry("object-created").or_default();
            loader.write.insert(work_bucket.clone());
            loader.add_secrets(pipeline.iter_transform_secrets());
            loader.add_secrets(pipeline.iter_archive_secrets());
            match pipeline.source {
                SourceConfig::Fetch(_) | SourceConfig::Files(FileSource { sftp: Some(_), .. }) => {
                    loader.watch.insert(work_bucket.join_prefix("manifests"));
                }
                SourceConfig::Files(_) => loader.add_landing_access(config, pipeline, cloud)?,
            }
        }
        if let Some(fetch) = pipeline.get_fetch().or(pipeline.get_sftp().map(|source| &source.request)) {
            let fetcher = functions.entry("scheduled-fetch").or_default();
            fetcher.write.extend(["fetches", "manifests", "responses"].map(|name| work_bucket.join_prefix(name)));
            fetcher.add_secrets(fetch.auth.iter_secrets());
            if let Some(rotated) = fetch.auth.get_rotated_secret() {
                fetcher.secrets.insert(rotated.secret.clone(), SecretUse { written_back: true });
            }
            fetcher.add_timer(pipeline, cloud)?;
        }
        if let Some(extract_to) = pipeline.get_extract_location() {
            let extractor = functions.entry("zip-extract").or_default();
            extractor.write.insert(BucketPrefix::from_location(
                &format!("pipelines.{}.extract_to", pipeline.name),
                extract_to,
                cloud,
            )?);
            extractor.write.extend(["receipts", "reports"].map(|name| work_bucket.join_prefix(name)));
            extractor.add_secrets(pipeline.iter_archive_secrets());
            extractor.add_landing_access(config, pipeline, cloud)?;
        }
    }
    for (name, function) in &mut functions {
        function.add_smoke_test_access(name, &work_bucket);
        function.timers.insert(sweep_timer.clone());
        // Nested locations would deliver each event twice.
        let watched = function.watch.clone();
        function.watch.retain(|inner| !watched.iter().any(|outer| outer != inner && outer.contains_location(inner)));
        function.add_secrets(&config.alerts.webhook_url);
        if config.alerts.webhook_url.is_some() && !function.write.contains(&work_bucket) {
            function.write.insert(work_bucket.join_prefix("alerts"));
        }
    }
    check_notification_count(&functions, cloud)?;
    Ok(functions)
}

fn check_notification_count(functions: &BTreeMap<&str, Function>, cloud: Cloud) -> Result<()> {
    let iter_buckets = || functions.values().flat_map(|function| &function.watch).map(|location| &location.bucket);
    let has_too_many =
        |bucket: &&String| iter_buckets().filter(|other| other == bucket).count() > MAX_GCS_NOTIFICATIONS;
    let Some(bucket) = iter_buckets().find(has_too_many).filter(|_| cloud == Cloud::Gcp) else { return Ok(()) };
    let reason = format!(
        "gs://{bucket} would need more than {MAX_GCS_NOTIFICATIONS} notifications; give its pipelines one `landing`, \
         and move their prefixes to `files`"
    );
    Err(build_config_error("landing", reason))
}

impl Function {
    fn add_landing_access(&mut self, config: &Config, pipeline: &Pipeline, cloud: Cloud) -> Result<()> {
        let location = config.get_landing(pipeline);
        let config_key = match *location == config.storage.landing {
            true => "storage.landing".to_owned(),
            false => format!("pipelines.{}.landing", pipeline.name),
        };
        let landing = BucketPrefix::from_location(&config_key, location, cloud)?;
        self.watch.extend((!pipeline.is_schedule_only()).then(|| landing.clone()));
        self.read.insert(landing);
        self.add_timer(pipeline, cloud)
    }

    fn add_smoke_test_access(&mut self, name: &str, work_bucket: &BucketPrefix) {
        let keys = SmokeTestKeys { function: name };
        self.watch.insert(work_bucket.join_prefix(keys.format_request_key("").trim_end_matches('/')));
        if !self.write.contains(work_bucket) {
            self.write.insert(work_bucket.join_prefix(keys.format_prefix().trim_end_matches('/')));
        }
    }

    fn add_timer(&mut self, pipeline: &Pipeline, cloud: Cloud) -> Result<()> {
        let schedule = pipeline.schedule.as_ref().filter(|_| pipeline.is_enabled());
        let timer = schedule.map(|schedule| Timer::new(Some(&pipeline.name), schedule, cloud));
        self.timers.extend(timer.transpose()?);
        Ok(())
    }

    fn add_secrets<'a>(&mut self, names: impl IntoIterator<Item = &'a SecretName>) {
        for name in names {
            self.secrets.entry(name.secret.clone()).or_default();
        }
    }
}

impl Timer {
    fn new(pipeline: Option<&str>, schedule: &Schedule, cloud: Cloud) -> Result<Self> {
        let config_key = pipeline.map_or("sweep.schedule".to_owned(), |name| format!("pipelines.{name}.schedule"));
        let cron = cron::translate_schedule(schedule, cloud)
            .map_err(|reason| build_config_error(&config_key, format!("`{schedule}` {reason}")))?;
        Ok(Self { pipeline: pipeline.map(str::to_owned), cron })
    }
}
