//! Authenticated HTTP requests to a Snowflake account, with retries.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::ACCEPT;
use reqwest::{RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use snowchute_config as config;
use snowchute_core::retry::{BackoffPolicy, get_retry_after, is_retryable_status};
use snowchute_core::{Clock, Project};

use super::auth::Authenticator;
use super::fixes::{ACCOUNT_FIX, append_fix, join_sentences};
use crate::error::{ErrorDetail, Result, WarehouseError};

const BACKOFF: BackoffPolicy = BackoffPolicy::new(Duration::from_millis(200), 6);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);
/// Snowflake responds within 45 seconds, with status 202 if the statement is still running.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(90);

pub struct Response {
    pub status: StatusCode,
    retry_after: Option<Duration>,
    pub body: Bytes,
}

impl Response {
    pub fn parse_json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|_| self.to_error())
    }

    pub fn has_error_code(&self, code: &str) -> bool {
        !self.status.is_success() && self.parse_json::<serde_json::Value>().is_ok_and(|json| json["code"] == code)
    }

    /// Returns the error for a response with an unexpected status or body.
    pub fn to_error(&self) -> WarehouseError {
        let json: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let message = match json["message"].as_str() {
            Some(message) => append_fix(message),
            // A host name that belongs to no account gets an HTML page.
            None if matches!(self.status.as_u16(), 403 | 404 | 513) => join_sentences("no message", ACCOUNT_FIX),
            None => "no message".to_owned(),
        };
        WarehouseError::Unavailable(format!("Snowflake responded with HTTP {}: {message}", self.status).into())
    }
}

/// The handling of a response with status 429.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnThrottle {
    Retry,
    Return,
}

/// The arguments from which a caller builds one attempt of its request.
pub struct RequestContext<'a> {
    pub http_client: &'a reqwest::Client,
    /// The account's URL, without a trailing slash.
    pub base_url: &'a str,
    pub is_retry: bool,
}

pub struct Client {
    base_url: String,
    pub authenticator: Authenticator,
    clock: Clock,
    http_client: OnceLock<reqwest::Client>,
}

impl Client {
    pub fn new(config: &config::Snowflake, project: &Arc<Project>) -> snowchute_core::Result<Self> {
        let (base_url, authenticator) = (config.format_base_url(), Authenticator::new(config, project)?);
        Ok(Self { base_url, authenticator, clock: project.clock.clone(), http_client: OnceLock::new() })
    }

    /// Sends the request that `build_request` creates, which must be idempotent. Returns the first response that is not
    /// a transient error, or else the last. After the first 401, retries with a new token.
    pub async fn send_request(
        &self,
        on_throttle: OnThrottle,
        build_request: impl Fn(RequestContext) -> RequestBuilder,
    ) -> Result<Response> {
        self.send_with_retries(Some(&self.authenticator), on_throttle, build_request).await
    }

    /// Sends a request as [`send_request`](Self::send_request) does, for a caller that authorises it.
    pub async fn send_without_bearer_token(
        &self,
        build_request: impl Fn(RequestContext) -> RequestBuilder,
    ) -> Result<Response> {
        self.send_with_retries(None, OnThrottle::Retry, build_request).await
    }

    async fn send_with_retries(
        &self,
        authenticator: Option<&Authenticator>,
        on_throttle: OnThrottle,
        build_request: impl Fn(RequestContext) -> RequestBuilder,
    ) -> Result<Response> {
        let (http_client, base_url, mut backoff) = (self.get_http_client()?, &self.base_url, BACKOFF.start_backoff());
        let (mut has_reauthenticated, mut bypass_cache) = (false, false);
        loop {
            let is_retry = has_reauthenticated || backoff.get_retry_count() > 0;
            let mut request = build_request(RequestContext { http_client, base_url, is_retry })
                .header(ACCEPT, "application/json")
                .timeout(RESPONSE_TIMEOUT);
            if let Some(authenticator) = authenticator {
                let token = authenticator.get_token(std::mem::take(&mut bypass_cache)).await;
                let (token, token_type) =
                    token.map_err(|error| WarehouseError::Unavailable(ErrorDetail::from_error(error)))?;
                request = request
                    .bearer_auth(token.expose_secret())
                    .header("X-Snowflake-Authorization-Token-Type", token_type);
            }
            let can_reauthenticate = authenticator.is_some() && !has_reauthenticated;
            let result = self.fetch_response(request).await;
            let retry_after = match &result {
                Ok(response) if response.status == StatusCode::UNAUTHORIZED && can_reauthenticate => {
                    (has_reauthenticated, bypass_cache) = (true, true);
                    continue;
                }
                Ok(response) if !is_transient(response.status, on_throttle) => return result,
                Ok(response) => response.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER),
                Err(_) => Duration::ZERO,
            };
            let Some(delay) = backoff.take_delay() else { return result };
            tokio::time::sleep(delay.max(retry_after)).await;
        }
    }

    async fn fetch_response(&self, request: RequestBuilder) -> Result<Response> {
        let build_error = |error: reqwest::Error| {
            // The rest of the URL can be a credential, as for a part of a result.
            let context =
                format!("cannot reach Snowflake at {}", error.url().and_then(Url::host_str).unwrap_or(&self.base_url));
            let is_connect_error = error.is_connect();
            let error = snowchute_core::Error::from_source(context, error.without_url());
            WarehouseError::Unavailable(ErrorDetail::from_error(if is_connect_error {
                error.with_hint(ACCOUNT_FIX)
            } else {
                error
            }))
        };
        let response = request.send().await.map_err(build_error)?;
        let (status, retry_after) = (response.status(), get_retry_after(response.headers(), self.clock.get_time()));
        Ok(Response { status, retry_after, body: response.bytes().await.map_err(build_error)? })
    }

    /// Creates the HTTP client on first use, because loading the root certificates would slow every cold start.
    pub fn get_http_client(&self) -> Result<&reqwest::Client> {
        if let Some(http_client) = self.http_client.get() {
            return Ok(http_client);
        }
        let builder = snowchute_core::http::create_client_builder().redirect(reqwest::redirect::Policy::none());
        let http_client = builder.build().map_err(|error| {
            WarehouseError::Unavailable(ErrorDetail::from_source("cannot create an HTTP client", error))
        })?;
        Ok(self.http_client.get_or_init(|| http_client))
    }
}

fn is_transient(status: StatusCode, on_throttle: OnThrottle) -> bool {
    match status {
        StatusCode::TOO_MANY_REQUESTS => on_throttle == OnThrottle::Retry,
        // The SQL API returns 408 when the statement itself has timed out.
        StatusCode::REQUEST_TIMEOUT => false,
        _ => is_retryable_status(status),
    }
}
