//! Google Cloud identity and access tokens.

use object_store::gcp::GcpCredentialProvider;
use snowchute_core::storage::CloudSettings;
use snowchute_core::{Clock, Error, Result, Secret};
use tokio::sync::OnceCell;

use super::request::{CloudError, get_http_client, send_request};
use crate::environment::Environment;

pub struct GoogleClient {
    environment: Environment,
    settings: CloudSettings,
    credentials: OnceCell<GcpCredentialProvider>,
}

impl GoogleClient {
    pub fn new(environment: &Environment, clock: &Clock) -> Self {
        let settings = CloudSettings::new(environment.iter(), None, clock);
        Self { environment: environment.clone(), settings, credentials: OnceCell::new() }
    }

    /// Requests a JWT that asserts this process's service account to `audience`.
    pub async fn fetch_identity_token(&self, audience: &str) -> Result<Secret, CloudError> {
        let host = self.environment.get_variable("GCE_METADATA_HOST").unwrap_or("metadata.google.internal");
        let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/identity");
        let request = get_http_client()?.get(url).query(&[("audience", audience)]).header("metadata-flavor", "Google");
        Ok(Secret::new(send_request(request).await?.trim()))
    }

    /// Returns a token for Google's APIs, from the same credentials as the bucket clients.
    pub async fn fetch_access_token(&self) -> Result<Secret> {
        let build_error = |error| Error::from_source("cannot authenticate to Google Cloud", error);
        let provider =
            self.credentials.get_or_try_init(async || self.create_credential_provider()).await.map_err(build_error)?;
        Ok(Secret::new(&provider.get_credential().await.map_err(build_error)?.bearer))
    }

    /// `object_store` exposes its credential chain only through a bucket client, so this builds one. It sends no
    /// request.
    fn create_credential_provider(&self) -> object_store::Result<GcpCredentialProvider> {
        Ok(self.settings.create_google_builder().with_bucket_name("unused").build()?.credentials().clone())
    }
}
