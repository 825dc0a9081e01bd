//! Google's Secret Manager.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use snowchute_core::{Clock, Secret};

use super::store::{SecretStore, get_json_string};
use crate::cloud::google::GoogleClient;
use crate::cloud::{CloudError, get_http_client, send_request};
use crate::environment::Environment;

/// Bounds the duration of one write. Later writes destroy the remaining versions.
const MAX_DESTROYED_PER_WRITE: usize = 20;

pub struct SecretManager {
    google: GoogleClient,
    url: String,
    /// The resource name of a secret, without the secret's name.
    prefix: String,
}

impl SecretManager {
    pub fn new(environment: &Environment, project: &str, prefix: &str, clock: &Clock) -> Self {
        let url = environment.get_url("SNOWCHUTE_SECRET_MANAGER_URL");
        Self {
            google: GoogleClient::new(environment, clock),
            url: url.unwrap_or_else(|| "https://secretmanager.googleapis.com".to_owned()),
            prefix: format!("projects/{project}/secrets/{prefix}"),
        }
    }

    async fn send_authenticated_request(&self, request: RequestBuilder) -> Result<String, CloudError> {
        send_request(request.bearer_auth(self.google.fetch_access_token().await?.expose_secret())).await
    }

    /// Destroys the versions before the one in `added`, the `addVersion` response. Each enabled version is billed, and
    /// only the latest is read.
    async fn destroy_older_versions(&self, name: &str, added: &str) -> Result<(), CloudError> {
        let latest =
            parse_version_number(&get_json_string(added, "/name")?).ok_or_else(CloudError::new_unexpected_response)?;
        let url = format!("{}/v1/{}{name}/versions", self.url, self.prefix);
        let listing =
            self.send_authenticated_request(get_http_client()?.get(&url).query(&[("filter", "state:ENABLED")])).await?;
        let listing: Value = serde_json::from_str(&listing).map_err(|_| CloudError::new_unexpected_response())?;
        let versions = listing["versions"].as_array().into_iter().flatten();
        let numbers = versions.filter_map(|version| parse_version_number(version["name"].as_str()?));
        let older: Vec<u64> = numbers.filter(|number| *number < latest).take(MAX_DESTROYED_PER_WRITE).collect();
        for number in older {
            self.send_authenticated_request(
                get_http_client()?.post(format!("{url}/{number}:destroy")).json(&json!({})),
            )
            .await?;
        }
        Ok(())
    }
}

/// Parses the number at the end of `projects/*/secrets/*/versions/*`.
fn parse_version_number(resource_name: &str) -> Option<u64> {
    resource_name.rsplit('/').next()?.parse().ok()
}

#[async_trait]
impl SecretStore for SecretManager {
    fn describe_location(&self, name: &str) -> String {
        format!("{}{name} in Secret Manager", self.prefix)
    }

    async fn read_secret(&self, name: &str) -> Result<String, CloudError> {
        let url = format!("{}/v1/{}{name}/versions/latest:access", self.url, self.prefix);
        let data =
            get_json_string(&self.send_authenticated_request(get_http_client()?.get(url)).await?, "/payload/data")?;
        let bytes = BASE64_STANDARD.decode(data).map_err(|_| CloudError::new_unexpected_response())?;
        String::from_utf8(bytes).map_err(|_| CloudError::Other("its value is not UTF-8 text".to_owned()))
    }

    async fn write_secret(&self, name: &str, value: &Secret) -> Result<(), CloudError> {
        let url = format!("{}/v1/{}{name}:addVersion", self.url, self.prefix);
        let version = json!({ "payload": { "data": BASE64_STANDARD.encode(value.expose_secret()) } });
        let added = self.send_authenticated_request(get_http_client()?.post(url).json(&version)).await?;
        if let Err(error) = self.destroy_older_versions(name, &added).await {
            let (secret, role) = (self.describe_location(name), "roles/secretmanager.secretVersionManager");
            tracing::warn!("cannot destroy the older versions of {secret}, which needs {role}: {error}");
        }
        Ok(())
    }
}
