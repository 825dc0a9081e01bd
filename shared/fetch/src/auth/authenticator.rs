//! Builds a run's credentials from the secret store, and reads them again when the server rejects them.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use snowchute_config::Fetch;
use snowchute_core::{Clock, Project, Secret, TokenCache};

use crate::auth::credentials::Credentials;
use crate::auth::inline_secrets::detect_inline_secrets;
use crate::auth::oauth::Grant;
use crate::auth::secret_reader::SecretReader;
use crate::auth::token_provider::TokenProvider;
use crate::error::FetchResult;

pub struct Authenticator<'a> {
    fetch: &'a Fetch,
    clock: &'a Clock,
    http_client: reqwest::Client,
    token_provider: &'a TokenProvider,
    pub secret_reader: SecretReader,
    cache: TokenCache<Arc<Credentials>>,
}

impl<'a> Authenticator<'a> {
    pub fn new(
        project: &'a Project,
        fetch: &'a Fetch,
        http_client: reqwest::Client,
        token_provider: &'a TokenProvider,
    ) -> Self {
        let secret_reader = SecretReader::new(project.secrets.clone());
        let cache = TokenCache::new(project.clock.clone());
        Self { fetch, clock: &project.clock, http_client, token_provider, secret_reader, cache }
    }

    /// Returns the current credentials, and reads them first if they are absent or expired.
    pub async fn get_credentials(&self) -> FetchResult<Arc<Credentials>> {
        self.cache.get_or_fetch(async { Ok(to_cache_entry(self.read_credentials(None).await?.into())) }).await
    }

    /// Reads the credentials again, bypassing the secret cache. Returns whether they now differ from `rejected`.
    /// Concurrent callers share one renewal, and a renewal that the server has never accepted is not renewed again.
    pub async fn renew_credentials(&self, rejected: &Arc<Credentials>) -> FetchResult<bool> {
        let needs_renewal = |current: &Arc<Credentials>| Arc::ptr_eq(current, rejected) && !rejected.is_unverified();
        let renewal = async {
            let renewed = self.read_credentials(Some(rejected)).await?;
            let is_unchanged = renewed.secrets == rejected.secrets;
            FetchResult::Ok(to_cache_entry(if is_unchanged { rejected.clone() } else { renewed.into() }))
        };
        Ok(!Arc::ptr_eq(&self.cache.replace_if(needs_renewal, renewal).await?, rejected))
    }

    async fn read_credentials(&self, rejected: Option<&Credentials>) -> FetchResult<Credentials> {
        let (auth, secret_reader, bypass_cache) = (&self.fetch.auth, &self.secret_reader, rejected.is_some());
        let mut credentials = Credentials::new(rejected.is_some());
        for secret in detect_inline_secrets(self.fetch) {
            credentials.add_secret(secret_reader.register_secret(secret));
        }
        for (name, secret) in &auth.headers {
            let placeholder = credentials.add_secret(secret_reader.read_secret(secret, bypass_cache).await?);
            credentials.headers.push((name.clone(), placeholder));
        }
        for (name, secret) in &auth.query {
            let placeholder = credentials.add_secret(secret_reader.read_secret(secret, bypass_cache).await?);
            credentials.query.push((name.clone(), placeholder));
        }
        for secret in auth.placeholders.values() {
            credentials.add_secret(secret_reader.read_secret(secret, bypass_cache).await?);
        }
        if let Some(secret) = &auth.bearer {
            credentials.add_authorization_header("Bearer", secret_reader.read_secret(secret, bypass_cache).await?);
        }
        if let Some(basic) = &auth.basic {
            let user = secret_reader.read_text_or_secret(&basic.user, bypass_cache, basic.password.is_none()).await?;
            let password = match &basic.password {
                Some(secret) => secret_reader.read_secret(secret, bypass_cache).await?.value,
                None => Secret::new(""),
            };
            credentials.add_authorization_header(
                "Basic",
                secret_reader.encode_basic_auth(user.expose_secret(), password.expose_secret()),
            );
        }
        if let Some(oauth2) = &auth.oauth2 {
            let grant = Grant {
                config: oauth2.clone(),
                clock: self.clock.clone(),
                http_client: self.http_client.clone(),
                secret_reader: secret_reader.clone(),
            };
            // The access token is the last secret that was added.
            let rejected_token =
                rejected.and_then(|rejected| rejected.secrets.last()).map(|secret| secret.value.clone());
            let token = self.token_provider.get_access_token(grant, rejected_token).await?;
            credentials.expires_at = Some(token.expires_at);
            credentials.add_authorization_header("Bearer", secret_reader.register_secret(token.secret));
        }
        Ok(credentials)
    }
}

fn to_cache_entry(credentials: Arc<Credentials>) -> (Arc<Credentials>, DateTime<Utc>) {
    let expires_at = credentials.expires_at.unwrap_or(DateTime::<Utc>::MAX_UTC);
    (credentials, expires_at)
}
