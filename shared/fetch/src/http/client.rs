//! Sends a request under the rate limit and the host allowlist. Only the configured origin receives credentials.

use std::sync::Arc;

use reqwest::header::{ACCEPT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, Response, StatusCode};
use snowchute_config::{Fetch, Method};
use snowchute_core::http::create_client_builder;
use snowchute_core::storage::Bucket;
use snowchute_core::{Clock, Deadline, Error, Project, Result};
use url::{Position, Url};

use crate::auth::authenticator::Authenticator;
use crate::auth::credentials::Credentials;
use crate::auth::token_provider::TokenProvider;
use crate::error::{FetchError, FetchResult};
use crate::http::headers::get_header;
use crate::http::host_allowlist::HostAllowlist;
use crate::http::rate_limiter::RateLimiter;
use crate::http::request::Request;
use crate::http::retry::{RetryState, get_requested_delay};
use crate::http::url_encoding::{encode_component, get_authority, retain_query_params, set_query_param};
use crate::redaction::Redactor;

const MAX_REDIRECTS: usize = 10;
const MAX_CREDENTIAL_RENEWALS: usize = 3;

/// Sends the requests of one invocation. Concurrent requests share its rate limiter and its credentials.
pub struct Client<'a> {
    pub fetch: &'a Fetch,
    pub clock: &'a Clock,
    pub deadline: &'a Deadline,
    pub rate_limiter: RateLimiter<'a>,
    http_client: reqwest::Client,
    allowlist: HostAllowlist,
    authenticator: Authenticator<'a>,
}

impl<'a> Client<'a> {
    /// `state_bucket` stores the rate limit of a connection.
    pub fn new(
        project: &'a Project,
        fetch: &'a Fetch,
        state_bucket: &'a Bucket,
        token_provider: &'a TokenProvider,
        deadline: &'a Deadline,
    ) -> Result<Self> {
        let http_client = create_client_builder()
            .redirect(Policy::none())
            .read_timeout(fetch.timeout.0.to_std().unwrap_or_default())
            // `BodyStream` decompresses the body, so the HTTP client must not.
            .no_gzip()
            .default_headers(HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("gzip"))]))
            .build()
            .map_err(|error| Error::from_source("cannot create an HTTP client", error))?;
        Ok(Self {
            fetch,
            clock: &project.clock,
            deadline,
            rate_limiter: RateLimiter::new(project, fetch, state_bucket, deadline),
            allowlist: HostAllowlist::new(fetch),
            authenticator: Authenticator::new(project, fetch, http_client.clone(), token_provider),
            http_client,
        })
    }

    /// Returns a redactor for the secrets that have been read so far.
    pub fn get_redactor(&self) -> Redactor {
        self.authenticator.secret_reader.get_redactor()
    }

    pub fn create_retry_state(&self) -> RetryState<'_> {
        RetryState::new(&self.rate_limiter, self.clock, self.fetch.retries)
    }

    /// Resolves `link` against `base_url`, checks it against the allowlist, and replaces the secrets in it with
    /// placeholders. `link_kind` names the link in error messages.
    pub fn resolve_link(&self, base_url: &Url, link: &str, link_kind: &str) -> FetchResult<Url> {
        let target_url = self.allowlist.resolve_link(base_url, link, link_kind)?;
        let path_and_query = self.get_redactor().redact_text(&target_url[Position::BeforePath..Position::AfterQuery]);
        Url::parse(&format!("{}{path_and_query}", &target_url[..Position::BeforePath]))
            .map_err(|_| FetchError::new_failure(format!("the {link_kind} is not an HTTP or HTTPS URL")))
    }

    /// Sends `request` and follows redirects. Returns the final URL and its response, which may have an error status.
    pub async fn send_request(&self, request: &Request) -> FetchResult<(Url, Response)> {
        let mut request = request.clone();
        // The URL may come from a checkpoint that was written under a different config.
        self.allowlist.check_host_allowed(&request.url, "link")?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_with_credentials(&request).await?;
            let status = response.status().as_u16();
            let location =
                get_header(response.headers(), "location").filter(|_| matches!(status, 301..=303 | 307 | 308));
            let Some(location) = location else { return Ok((request.url, response)) };
            request.url = self.resolve_link(&request.url, location, "redirect")?;
            if status < 307 {
                (request.method, request.body) = (Method::Get, None);
            }
        }
        Err(FetchError::new_failure(format!("there were more than {MAX_REDIRECTS} redirects")))
    }

    async fn send_with_credentials(&self, request: &Request) -> FetchResult<Response> {
        let is_configured_origin = self.allowlist.is_configured_origin(&request.url);
        let mut renewal_count = 0;
        loop {
            let credentials = self.wait_until_ready().await?;
            let builder = if is_configured_origin {
                self.build_authenticated_request(request, &credentials)
            } else {
                self.build_anonymous_request(request)?
            };
            let to_fetch_error = |error| {
                FetchError::from_transport_error(format_args!("cannot reach {}", get_authority(&request.url)), error)
            };
            let response = builder.send().await.map_err(to_fetch_error)?;
            if !is_configured_origin || !self.is_auth_failure(&response) {
                credentials.mark_verified();
                return Ok(response);
            }
            if renewal_count == MAX_CREDENTIAL_RENEWALS || !self.authenticator.renew_credentials(&credentials).await? {
                return Ok(response);
            }
            renewal_count += 1;
        }
    }

    /// Waits until a request may start, and returns its credentials. They are read before the connection's permit is
    /// acquired, or else all pipelines that wait for one token would send their requests at the same time.
    async fn wait_until_ready(&self) -> FetchResult<Arc<Credentials>> {
        loop {
            self.rate_limiter.acquire_permit().await?;
            let credentials = self.authenticator.get_credentials().await?;
            if self.rate_limiter.acquire_connection_permit().await? {
                return Ok(credentials);
            }
        }
    }

    /// Returns whether `response` rejects the credentials. Some APIs return 403 for an invalid key. With OAuth2, a 403
    /// means a missing permission, which a new token would also lack.
    fn is_auth_failure(&self, response: &Response) -> bool {
        let may_be_invalid_key =
            self.fetch.auth.oauth2.is_none() && get_requested_delay(response, self.clock.get_time()).is_none();
        response.status() == StatusCode::UNAUTHORIZED
            || (response.status() == StatusCode::FORBIDDEN && may_be_invalid_key)
    }

    fn build_authenticated_request(&self, request: &Request, credentials: &Credentials) -> RequestBuilder {
        let mut url = request.url.clone();
        credentials.query.iter().for_each(|(name, placeholder)| set_query_param(&mut url, name, placeholder));
        let builder =
            self.build_request(request, &credentials.substitute_secrets(url.as_str(), encode_component), credentials);
        let headers = request.headers.iter().chain(&credentials.headers);
        headers.fold(builder, |builder, (name, value)| {
            builder.header(name, credentials.substitute_secrets(value, str::to_owned))
        })
    }

    fn build_anonymous_request(&self, request: &Request) -> FetchResult<RequestBuilder> {
        let (redactor, mut url) = (self.get_redactor(), request.url.clone());
        retain_query_params(&mut url, |pair| !redactor.contains_placeholder(pair));
        if redactor.contains_placeholder(url.as_str())
            || request.body.as_ref().is_some_and(|body| redactor.contains_placeholder(&body.to_text()))
        {
            return Err(FetchError::new_failure(format!(
                "the request contains a secret, so it is not sent to {}",
                get_authority(&url)
            )));
        }
        Ok(self.build_request(request, url.as_str(), &Credentials::default()))
    }

    fn build_request(&self, request: &Request, url: &str, credentials: &Credentials) -> RequestBuilder {
        match (&request.body, request.method) {
            (Some(body), _) => {
                let text = credentials.substitute_secrets(&body.to_text(), |secret| body.escape_value(secret));
                self.http_client.post(url).header(CONTENT_TYPE, &body.content_type).body(text)
            }
            (None, Method::Post) => self.http_client.post(url).header("content-length", 0),
            (None, Method::Get) => self.http_client.get(url),
        }
    }
}
