//! Calls an OAuth2 token endpoint with the client credentials grant or the refresh token grant.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::TimeDelta;
use reqwest::header::{ACCEPT, AUTHORIZATION};
use serde_json::Value;
use snowchute_config::{ClientAuth, OAuth2, hash_parts};
use snowchute_core::{Clock, Error, Result, Secret};

use crate::auth::secret_reader::SecretReader;
use crate::auth::token_store::AccessToken;
use crate::error::{FetchError, FetchResult};
use crate::http::body::read_body_head;
use crate::http::retry::classify_error_response;
use crate::http::url_encoding::encode_component;
use crate::redaction::RedactedSecret;

const MAX_TOKEN_TTL_SECS: f64 = 86_400.0;
/// Applies when the token response has no `expires_in`.
const DEFAULT_TOKEN_TTL_SECS: f64 = 3_600.0;
/// A token is used for 90% of its lifetime, so that it does not expire while a request is in flight.
const USABLE_MILLIS_PER_SEC: f64 = 900.0;
/// Short enough that two token requests finish within the lock's lease.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct TokenResponse {
    /// An error if the response has no access token. The rotated refresh token must be saved even then.
    pub access_token: Result<AccessToken>,
    pub rotated_refresh_token: Option<String>,
}

/// One `fetch.auth.oauth2` config. It owns its fields so that a spawned task can use it.
pub struct Grant {
    pub config: OAuth2,
    pub clock: Clock,
    pub http_client: reqwest::Client,
    pub secret_reader: SecretReader,
}

impl Grant {
    /// Returns a hash of the config, under which the grant's access token is stored.
    pub fn compute_id(&self) -> String {
        hash_parts(&[&serde_json::to_string(&self.config).unwrap_or_default()])
    }

    /// Reads the secret that encrypts the stored tokens: `refresh_token` if it is set, or else `client_secret`.
    pub async fn read_encryption_secret(&self, bypass_cache: bool) -> Result<Secret> {
        match self.config.refresh_token.as_ref().or(self.config.client_secret.as_ref()) {
            Some(name) => Ok(self.secret_reader.read_secret(name, bypass_cache).await?.value),
            None => Err(Error::Config("`fetch.auth.oauth2` needs `client_secret` or `refresh_token`".to_owned())),
        }
    }

    /// Calls the token endpoint. The client credentials grant ignores `latest_refresh_token`.
    pub async fn request_tokens(&self, latest_refresh_token: Secret) -> FetchResult<TokenResponse> {
        let body = self.send_token_request(self.register_refresh_token(latest_refresh_token)).await?;
        let get_text = |field: &str| body.get(field).and_then(Value::as_str).filter(|text| !text.is_empty());
        let rotated = get_text("refresh_token").and_then(|token| self.register_refresh_token(Secret::new(token)));
        let ttl_secs = body.get("expires_in").and_then(Value::as_f64).or_else(|| get_text("expires_in")?.parse().ok());
        let ttl_secs = ttl_secs.filter(|secs| *secs > 0.0).unwrap_or(DEFAULT_TOKEN_TTL_SECS).min(MAX_TOKEN_TTL_SECS);
        let expires_at = self.clock.get_time() + TimeDelta::milliseconds((ttl_secs * USABLE_MILLIS_PER_SEC) as i64);
        let access_token = get_text("access_token").map(|value| AccessToken { value: value.to_owned(), expires_at });
        let access_token = access_token.ok_or_else(|| {
            let reason = self.secret_reader.get_redactor().redact_text(get_text("error").unwrap_or("no reason given"));
            Error::Retryable(format!("the response from `token_url` has no `access_token`: {reason}"))
        });
        Ok(TokenResponse { access_token, rotated_refresh_token: rotated.map(|token| token.expose_secret().to_owned()) })
    }

    /// Registers `token` for redaction and returns it, or returns `None` if the grant has no `refresh_token`.
    fn register_refresh_token(&self, token: Secret) -> Option<Secret> {
        let name = self.config.refresh_token.as_ref()?;
        Some(self.secret_reader.register_secret(RedactedSecret::new(&name.secret, token)).value)
    }

    /// If the endpoint rejects the request and the client id or secret has been rotated, retries once.
    async fn send_token_request(&self, refresh_token: Option<Secret>) -> FetchResult<Value> {
        let form = self.build_form(refresh_token.clone(), false).await?;
        let mut result = self.send_form(&form).await;
        if let Err(FetchError::Rejected { .. }) = result {
            let updated_form = self.build_form(refresh_token, true).await?;
            if updated_form != form {
                result = self.send_form(&updated_form).await;
            }
        }
        result.map_err(|error| match error {
            FetchError::Rejected { reason, .. } => {
                Error::Retryable(format!("{reason}; check `fetch.auth.oauth2`")).into()
            }
            error => error,
        })
    }

    async fn build_form(&self, refresh_token: Option<Secret>, bypass_cache: bool) -> FetchResult<TokenRequestForm> {
        let config = &self.config;
        let mut form = TokenRequestForm::default();
        match refresh_token {
            Some(refresh_token) => {
                form.set_field("grant_type", Secret::new("refresh_token"));
                form.set_field("refresh_token", refresh_token);
            }
            None => form.set_field("grant_type", Secret::new("client_credentials")),
        }
        config.params.iter().for_each(|(name, value)| form.set_field(name, Secret::new(value.as_str())));
        let client_id = self.secret_reader.read_text_or_secret(&config.client_id, bypass_cache, false).await?;
        let Some(name) = &config.client_secret else {
            form.set_field("client_id", client_id);
            return Ok(form);
        };
        let secret = self.secret_reader.read_secret(name, bypass_cache).await?.value;
        if config.client_auth == ClientAuth::Basic {
            let [user, password] = [client_id, secret].map(|value| encode_component(value.expose_secret()));
            form.basic_auth = Some(self.secret_reader.encode_basic_auth(&user, &password).value);
        } else {
            form.set_field("client_id", client_id);
            form.set_field("client_secret", secret);
        }
        Ok(form)
    }

    async fn send_form(&self, form: &TokenRequestForm) -> FetchResult<Value> {
        let fields: Vec<_> = form.fields.iter().map(|(name, value)| (name, value.expose_secret())).collect();
        let mut request =
            self.http_client.post(&self.config.token_url).header(ACCEPT, "application/json").form(&fields);
        if let Some(basic) = &form.basic_auth {
            request = request.header(AUTHORIZATION, format!("Basic {}", basic.expose_secret()));
        }
        let response = request.timeout(REQUEST_TIMEOUT).send().await;
        let response = response.map_err(|error| FetchError::from_transport_error("cannot reach `token_url`", error))?;
        if !response.status().is_success() {
            let redactor = self.secret_reader.get_redactor();
            return Err(classify_error_response("`token_url`", response, &redactor, self.clock.get_time()).await);
        }
        // The body is never quoted in a message, because it contains tokens that are not registered for redaction.
        let response_body = serde_json::from_slice(&read_body_head(response).await);
        response_body.map_err(|_| FetchError::new_transient("the response from `token_url` is not JSON"))
    }
}

#[derive(Default, PartialEq)]
struct TokenRequestForm {
    fields: BTreeMap<String, Secret>,
    basic_auth: Option<Secret>,
}

impl TokenRequestForm {
    fn set_field(&mut self, name: &str, value: Secret) {
        self.fields.insert(name.to_owned(), value);
    }
}
