//! Selects the secret store, caches its values, and falls back to environment variables.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use snowchute_core::{Clock, Error, Result, Secret, Secrets, TokenCache};

use super::store::SecretStore;
use super::{aws, azure, files, google};
use crate::cloud::CloudError;
use crate::environment::Environment;

/// The environment variable with a user's own Snowflake token. It is never read from a store.
pub const PERSONAL_TOKEN_VARIABLE: &str = "SNOWCHUTE_SNOWFLAKE_TOKEN";

/// Reads the store before the environment, because only the store can hold a rotated value.
pub struct SecretResolver {
    environment: Environment,
    store: Box<dyn SecretStore>,
    clock: Clock,
    /// One cache for each secret name, so that different secrets are read concurrently.
    caches: Mutex<HashMap<String, Arc<TokenCache<Secret>>>>,
}

impl SecretResolver {
    /// Selects the store without sending a request. `root` is the project directory.
    pub fn new(environment: &Environment, root: &Path, clock: &Clock) -> Result<Self> {
        let store = match environment.get_variable("SNOWCHUTE_SECRETS") {
            None => Box::new(files::FileStore::new(environment, root)),
            Some(url) => create_cloud_store(environment, url, clock).ok_or_else(|| {
                let forms = "gcp://PROJECT/PREFIX, azure://VAULT/PREFIX or aws://PREFIX";
                Error::Config(format!("SNOWCHUTE_SECRETS must be {forms}"))
            })?,
        };
        Ok(Self { environment: environment.clone(), store, clock: clock.clone(), caches: Mutex::default() })
    }

    fn get_cache(&self, name: &str) -> Arc<TokenCache<Secret>> {
        let create_cache = || Arc::new(TokenCache::new(self.clock.clone()));
        Arc::clone(self.caches.lock().entry(name.to_owned()).or_insert_with(create_cache))
    }

    fn compute_expiry(&self) -> DateTime<Utc> {
        self.clock.get_time() + self.store.get_cache_ttl()
    }

    async fn resolve_secret(&self, name: &str) -> Result<Secret> {
        self.find_secret(name).await?.ok_or_else(|| {
            let location = self.store.describe_location(name);
            Error::Retryable(format!(
                "the secret {name} has no value: set the environment variable {name}, or {location}"
            ))
        })
    }

    /// Bypasses the cache. Returns `None` if neither the store nor the environment has a value.
    pub async fn find_secret(&self, name: &str) -> Result<Option<Secret>> {
        let variable = self.environment.get_variable(name);
        if let Some(token) = variable.filter(|_| name == PERSONAL_TOKEN_VARIABLE) {
            return Ok(Some(Secret::new(token)));
        }
        let location = self.store.describe_location(name);
        match (self.store.read_secret(name).await, variable) {
            // An editor or `echo` appends a line break, which is not part of the token.
            (Ok(value), _) => Ok(Some(Secret::new(value.trim_end_matches(['\r', '\n'])))),
            // Google and AWS deny access to a secret that does not exist.
            (Err(CloudError::NotFound(_) | CloudError::AccessDenied(_)), Some(value)) => {
                parse_variable_secret(name, value).map(Some)
            }
            (Err(CloudError::NotFound(_)), None) => Ok(None),
            (Err(CloudError::AccessDenied(status)), None) => Err(Error::Retryable(format!(
                "cannot read {location}: {status}. Check that it exists, and that this identity may read it"
            ))),
            (Err(error), _) => Err(error.with_context(format_args!("cannot read {location}"))),
        }
    }
}

/// Writes the secret `name` to the store that the environment `variables` select, and describes its location.
pub async fn write_secret(
    variables: impl IntoIterator<Item = (String, String)>,
    root: &Path,
    name: &str,
    value: &Secret,
) -> Result<String> {
    let resolver = SecretResolver::new(&variables.into_iter().collect(), root, &Clock::default())?;
    resolver.put_secret(name, value).await?;
    Ok(resolver.store.describe_location(name))
}

fn create_cloud_store(environment: &Environment, url: &str, clock: &Clock) -> Option<Box<dyn SecretStore>> {
    let (cloud, rest) = url.split_once("://")?;
    let (owner, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    // `owner` and `prefix` become part of a URL's host and path.
    let is_url_safe = |text: &str, allowed_symbols: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || allowed_symbols.contains(c))
    };
    let is_valid =
        |allowed_symbols| !owner.is_empty() && is_url_safe(owner, allowed_symbols) && is_url_safe(prefix, "-_");
    Some(match cloud {
        "gcp" if is_valid("-.:") => Box::new(google::SecretManager::new(environment, owner, prefix, clock)),
        "azure" if is_valid("-") => Box::new(azure::KeyVault::new(environment, owner, prefix, clock)),
        "aws" => Box::new(aws::SecretsManager::new(environment, rest, clock)),
        _ => return None,
    })
}

fn parse_variable_secret(name: &str, value: &str) -> Result<Secret> {
    // Azure passes the reference through unchanged when it cannot resolve it.
    if value.starts_with("@Microsoft.KeyVault(") {
        let hint = "check that the secret exists, and that the app's identity may read it";
        return Err(Error::Retryable(format!("Azure did not resolve the Key Vault reference in {name}: {hint}")));
    }
    Ok(Secret::new(value))
}

#[async_trait]
impl Secrets for SecretResolver {
    async fn get_secret(&self, name: &str) -> Result<Secret> {
        self.get_cache(name).get_or_fetch(async { Ok((self.resolve_secret(name).await?, self.compute_expiry())) }).await
    }

    async fn refresh_secret(&self, name: &str) -> Result<Secret> {
        self.get_cache(name).invalidate_value().await;
        self.get_secret(name).await
    }

    async fn put_secret(&self, name: &str, value: &Secret) -> Result<()> {
        let result = self.store.write_secret(name, value).await;
        result
            .map_err(|error| error.with_context(format_args!("cannot write {}", self.store.describe_location(name))))?;
        // The store is eventually consistent, so the new value is cached instead of being read back.
        self.get_cache(name).set_value(value.clone(), self.compute_expiry()).await;
        Ok(())
    }
}
