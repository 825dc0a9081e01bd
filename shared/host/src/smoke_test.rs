//! The function's side of the smoke test that ends a deployment.
//!
//! The CLI writes a [`SmokeTestRequest`] to the work bucket. Its storage event reaches the function by the same route as
//! any other, so the test needs no inbound access and is the same on every cloud. The function checks its permissions
//! without writing to a table, and stores a [`SmokeTestResponse`] next to the request.

use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use snowchute_config::SecretName;
use snowchute_core::{Deadline, Error, Project, Result, hash_parts};

use crate::environment::Environment;
use crate::project::resolve_config_path;
use crate::secrets::SecretResolver;
use crate::trigger::{Handler, Trigger};

const PREFIX: &str = "smoke-tests/";
const REQUEST_DIRECTORY: &str = "requests/";
const RESPONSE_DIRECTORY: &str = "responses/";

/// The keys of one function's smoke tests, relative to the work bucket.
pub struct SmokeTestKeys<'a> {
    pub function: &'a str,
}

impl SmokeTestKeys<'_> {
    /// Returns the prefix that the function must be able to read and write.
    pub fn format_prefix(&self) -> String {
        format!("{PREFIX}{}/", self.function)
    }

    /// Returns the key of the request `id`. With an empty `id`, it is the prefix that the function must watch.
    pub fn format_request_key(&self, id: &str) -> String {
        format!("{}{REQUEST_DIRECTORY}{id}", self.format_prefix())
    }

    pub fn format_response_key(&self, id: &str) -> String {
        format!("{}{RESPONSE_DIRECTORY}{id}", self.format_prefix())
    }
}

/// The resources that the function must be able to read.
#[derive(Serialize, Deserialize)]
pub struct SmokeTestRequest {
    /// Bucket URLs.
    pub locations: Vec<String>,
    pub secrets: Vec<SecretName>,
}

#[derive(Serialize, Deserialize)]
pub struct SmokeTestResponse {
    /// The version of the function's binary.
    pub version: String,
    /// The [`hash_config`] of the function's config file.
    pub config_hash: String,
    /// The error message of each failed check.
    pub failures: Vec<String>,
    /// The secrets that the function may read, but that have no value yet.
    pub unset_secrets: Vec<String>,
}

pub fn hash_config(text: &str) -> String {
    hash_parts(&[text])
}

/// Responds to smoke test requests, and passes every other trigger to `inner`.
pub(crate) struct SmokeTestHandler<H> {
    pub inner: H,
    pub project: Arc<Project>,
    pub environment: Environment,
}

#[async_trait]
impl<H: Handler> Handler for SmokeTestHandler<H> {
    async fn handle_trigger(&self, trigger: Trigger, deadline: &Deadline) -> Result<()> {
        match self.match_request(&trigger) {
            Some((keys, id)) => deadline.run_with_deadline(self.respond_to_request(keys, id, deadline)).await,
            None => self.inner.handle_trigger(trigger, deadline).await,
        }
    }
}

impl<H: Handler> SmokeTestHandler<H> {
    /// Returns the keys and the id of the request that `trigger` announces, if it announces one.
    fn match_request<'a>(&self, trigger: &'a Trigger) -> Option<(SmokeTestKeys<'a>, &'a str)> {
        let Trigger::Object { bucket, key } = trigger else { return None };
        let key = self.project.work_bucket.get_location().strip_bucket_prefix(bucket, key)?;
        let (function, path) = key.strip_prefix(PREFIX)?.split_once('/')?;
        Some((SmokeTestKeys { function }, path.strip_prefix(REQUEST_DIRECTORY)?))
    }

    async fn respond_to_request(&self, keys: SmokeTestKeys<'_>, id: &str, deadline: &Deadline) -> Result<()> {
        let work_bucket = &self.project.work_bucket;
        // The CLI deletes the request when the test ends, which may be before a repeated event arrives.
        let Some(request) = work_bucket.get_json(&keys.format_request_key(id)).await? else { return Ok(()) };
        let response = self.run_checks(request, deadline).await?;
        work_bucket.put_json(&keys.format_response_key(id), &response).await?;
        tracing::info!(event = "smoke_tested", "responded to a smoke test; failed checks: {}", response.failures.len());
        Ok(())
    }

    async fn run_checks(&self, request: SmokeTestRequest, deadline: &Deadline) -> Result<SmokeTestResponse> {
        let mut errors = Vec::from_iter(self.inner.verify_connection(deadline).await.err());
        for location in &request.locations {
            errors.extend(self.verify_read_access(location).await.err());
        }
        let secrets = SecretResolver::new(&self.environment, &self.project.config.root, &self.project.clock)?;
        let mut unset_secrets = Vec::new();
        for SecretName { secret: name } in request.secrets {
            match secrets.find_secret(&name).await {
                Ok(Some(_)) => {}
                Ok(None) => unset_secrets.push(name),
                Err(error) => errors.push(error),
            }
        }
        let config_text = tokio::fs::read_to_string(resolve_config_path(None)).await;
        Ok(SmokeTestResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            config_hash: hash_config(
                &config_text.map_err(|error| Error::from_source("cannot read the config", error))?,
            ),
            failures: errors.iter().map(Error::to_string).collect(),
            unset_secrets,
        })
    }

    /// Lists `location`, and reads the metadata of its first object.
    async fn verify_read_access(&self, location: &str) -> Result<()> {
        let bucket = self.project.open_bucket(&location.parse().map_err(Error::Config)?)?;
        let first_object = bucket.stream_objects("").try_next().await?;
        match first_object {
            Some(object) => bucket.head_object(&object.key).await.map(drop),
            None => Ok(()),
        }
    }
}
