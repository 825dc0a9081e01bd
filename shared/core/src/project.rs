//! A validated config and the services that it refers to.

use std::collections::BTreeMap;
use std::sync::Arc;

use snowchute_config::{Config, Location, Pipeline, SecretName, SourceConfig, hash_parts};

use crate::snowflake_login::SnowflakeLogin;
use crate::storage::{Bucket, CloudSettings, Mirror};
use crate::{Clock, Identity, Result, Secrets};

/// The state that a process creates once and shares among all invocations.
pub struct Project {
    pub config: Config,
    /// The bucket of `storage.landing`, which snowchute only reads.
    pub landing_bucket: Bucket,
    /// The bucket for staged Parquet files, responses, manifests, receipts and reports.
    pub work_bucket: Bucket,
    pub secrets: Arc<dyn Secrets>,
    pub identity: Arc<dyn Identity>,
    pub snowflake_login: Arc<SnowflakeLogin>,
    pub clock: Clock,
    cloud_settings: CloudSettings,
    /// The buckets of the pipelines that read neither of the above, by pipeline name.
    source_buckets: BTreeMap<String, Bucket>,
}

impl Project {
    /// Creates the bucket clients without sending a request. `environment` supplies the bucket credentials.
    pub fn new(
        config: Config,
        environment: impl IntoIterator<Item = (String, String)>,
        secrets: Arc<dyn Secrets>,
        identity: Arc<dyn Identity>,
    ) -> Result<Self> {
        Self::with_clock(config, environment, secrets, identity, Clock::default())
    }

    /// Creates a project that reads the time from `clock` instead of the system clock.
    pub fn with_clock(
        config: Config,
        environment: impl IntoIterator<Item = (String, String)>,
        secrets: Arc<dyn Secrets>,
        identity: Arc<dyn Identity>,
        clock: Clock,
    ) -> Result<Self> {
        let cloud_settings = CloudSettings::new(environment, config.storage.azure_account.as_deref(), &clock);
        let landing_bucket =
            Bucket::from_location(&config.storage.landing.resolve_against(&config.root), &cloud_settings)?;
        let work_bucket = Bucket::from_location(&config.storage.work.resolve_against(&config.root), &cloud_settings)?;
        let mut source_buckets = BTreeMap::new();
        for (name, pipeline) in &config.pipelines {
            if let Some(sftp) = pipeline.get_sftp() {
                source_buckets.insert(name.clone(), Mirror::new(&work_bucket, &sftp.mirror_id).open_view());
            } else if *config.get_landing(pipeline) != config.storage.landing {
                let location = config.get_landing(pipeline).resolve_against(&config.root);
                // Pipelines with one location share its client, and therefore its connections and credentials.
                let opened =
                    source_buckets.values().find(|bucket: &&Bucket| *bucket.get_location() == location).cloned();
                source_buckets.insert(
                    name.clone(),
                    opened.map_or_else(|| Bucket::from_location(&location, &cloud_settings), Ok)?,
                );
            }
        }
        Ok(Self {
            config,
            landing_bucket,
            work_bucket,
            secrets,
            identity,
            snowflake_login: Arc::default(),
            clock,
            cloud_settings,
            source_buckets,
        })
    }

    /// Opens the bucket or directory at `location` with the project's credentials.
    pub fn open_bucket(&self, location: &Location) -> Result<Bucket> {
        Bucket::from_location(&location.resolve_against(&self.config.root), &self.cloud_settings)
    }

    /// Returns the bucket of `pipeline`'s sources: its landing bucket, its SFTP mirror, or the work bucket.
    pub fn get_source_bucket(&self, pipeline: &Pipeline) -> &Bucket {
        match &pipeline.source {
            _ if let Some(bucket) = self.source_buckets.get(&pipeline.name).filter(|_| pipeline.has_sources()) => {
                bucket
            }
            SourceConfig::Files(_) => &self.landing_bucket,
            SourceConfig::Fetch(_) => &self.work_bucket,
        }
    }

    /// Lists the distinct buckets that the pipelines with `files` read.
    pub fn list_landing_buckets(&self) -> Vec<&Bucket> {
        let pipelines = self.config.pipelines.values().filter(|pipeline| pipeline.reads_landing());
        let buckets = pipelines.map(|pipeline| self.get_source_bucket(pipeline));
        BTreeMap::from_iter(buckets.map(|bucket| (bucket.get_location().to_string(), bucket))).into_values().collect()
    }

    /// Reads the archive password and the OpenPGP keys of `pipeline`, and returns their values by secret name.
    pub async fn read_archive_secrets(&self, pipeline: &Pipeline) -> Result<Option<BTreeMap<String, String>>> {
        let mut values = BTreeMap::new();
        for name in Vec::from_iter(pipeline.iter_archive_secrets().map(|name| &name.secret)) {
            values.insert(name.clone(), self.secrets.get_secret(name).await?.expose_secret().to_owned());
        }
        Ok(Some(values))
    }

    /// Reads the secrets of the column transforms of `pipeline`, by name. Fails if one is empty.
    pub async fn read_transform_secrets(&self, pipeline: &Pipeline) -> Result<BTreeMap<String, String>> {
        let mut secrets = BTreeMap::new();
        for SecretName { secret: name } in pipeline.iter_transform_secrets() {
            let secret = self.secrets.get_secret(name).await?;
            if secret.expose_secret().is_empty() {
                return Err(crate::Error::Config(format!("the secret {name} is empty, so it cannot be a `hash` key")));
            }
            secrets.insert(name.clone(), secret.expose_secret().to_owned());
        }
        Ok(secrets)
    }

    /// Hashes the pipeline's options, its archive secrets and the program version. A refusal is final only while this hash is
    /// unchanged, so a source is retried after any change that may fix it.
    pub async fn compute_fingerprint(&self, pipeline: &Pipeline) -> Result<String> {
        let options_json = pipeline.serialize_options();
        let password = String::from_iter(self.read_archive_secrets(pipeline).await?.unwrap_or_default().into_values());
        // Receipt names are not secret, so they include too few bits of the password hash to confirm a guess.
        let password_hint = &hash_parts(&[&password])[..3];
        Ok(hash_parts(&[env!("CARGO_PKG_VERSION"), &options_json, password_hint])[..12].to_owned())
    }
}
