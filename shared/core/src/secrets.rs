//! The secret store and cloud identity traits, which the host implements.

use std::fmt;

use async_trait::async_trait;
use snowchute_config::Cloud;

use crate::Result;

/// A string that must not be logged or stored. It prints as a placeholder and cannot be serialised.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose_secret(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("[secret]")
    }
}

/// A secret store. Its methods may be called concurrently, and its errors never include a secret's value.
#[async_trait]
pub trait Secrets: Send + Sync {
    /// Returns the value of the secret `name`, which may come from a short-lived cache.
    async fn get_secret(&self, name: &str) -> Result<Secret>;

    /// Reads the secret `name`, bypassing the cache. Call it after a server has rejected the cached value.
    async fn refresh_secret(&self, name: &str) -> Result<Secret>;

    /// Stores `value` as the secret `name`. Other processes read it once their cached value expires.
    async fn put_secret(&self, name: &str, value: &Secret) -> Result<()>;
}

/// The identity that the cloud assigns to this process.
#[async_trait]
pub trait Identity: Send + Sync {
    /// Returns a token that Snowflake accepts for workload identity, valid for at least a few minutes.
    async fn get_snowflake_token(&self, cloud: Cloud) -> Result<Secret>;
}
