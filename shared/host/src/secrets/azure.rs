//! Azure Key Vault.

use async_trait::async_trait;
use futures::TryFutureExt;
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use snowchute_core::{Clock, Result, Secret};

use super::store::{SecretStore, get_json_string};
use crate::cloud::{CloudError, JwtCache, azure, get_http_client, send_request};
use crate::environment::Environment;

const RESOURCE: &str = "https://vault.azure.net";

pub struct KeyVault {
    environment: Environment,
    vault: String,
    prefix: String,
    token: JwtCache,
}

impl KeyVault {
    pub fn new(environment: &Environment, vault: &str, prefix: &str, clock: &Clock) -> Self {
        let (vault, prefix) = (vault.to_owned(), prefix.to_owned());
        Self { environment: environment.clone(), vault, prefix, token: JwtCache::new(clock) }
    }

    /// Replaces `_` with `-`, because Key Vault does not allow it in a name.
    fn format_secret_id(&self, name: &str) -> String {
        format!("{}{name}", self.prefix).replace('_', "-")
    }

    async fn build_request(&self, method: Method, name: &str) -> Result<RequestBuilder> {
        let fetch_token = azure::fetch_access_token(&self.environment, RESOURCE);
        let token = self
            .token
            .get_or_fetch(fetch_token.map_err(|error| error.with_context("cannot authenticate to Azure")))
            .await?;
        let build_public_url = || format!("https://{}.vault.azure.net", self.vault);
        let vault = self.environment.get_url("SNOWCHUTE_KEY_VAULT_URL").unwrap_or_else(build_public_url);
        let url = format!("{vault}/secrets/{}?api-version=7.4", self.format_secret_id(name));
        Ok(get_http_client()?.request(method, url).bearer_auth(token.expose_secret()))
    }
}

#[async_trait]
impl SecretStore for KeyVault {
    fn describe_location(&self, name: &str) -> String {
        format!("{} in the Key Vault {}", self.format_secret_id(name), self.vault)
    }

    async fn read_secret(&self, name: &str) -> Result<String, CloudError> {
        get_json_string(&send_request(self.build_request(Method::GET, name).await?).await?, "/value")
    }

    async fn write_secret(&self, name: &str, value: &Secret) -> Result<(), CloudError> {
        send_request(self.build_request(Method::PUT, name).await?.json(&json!({ "value": value.expose_secret() })))
            .await
            .map(drop)
    }
}
