//! Sends requests that contain secrets, and keeps those secrets out of error messages.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode, redirect};
use serde_json::Value;
use snowchute_core::retry::{BackoffPolicy, is_retryable_status};
use snowchute_core::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(15);
const BACKOFF: BackoffPolicy = BackoffPolicy::new(Duration::from_millis(100), 3).with_factor(4.0);

/// The error of a cloud API request. It includes the response's status and error code but never its body, which may
/// echo the request.
#[derive(Debug, thiserror::Error)]
pub enum CloudError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    AccessDenied(String),
    #[error("{0}")]
    Other(String),
    /// No response was received, or the request could not be authenticated.
    #[error(transparent)]
    Request(#[from] Error),
    /// The file store could not access a file.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl CloudError {
    pub fn new_unexpected_response() -> Self {
        Self::Other("the response has an unexpected format".to_owned())
    }

    pub fn with_context(self, context: impl fmt::Display) -> Error {
        Error::from_source(context, self)
    }
}

/// Returns the shared client. It is created on first use, because reading the system's certificates is slow and many
/// invocations need no secret.
pub fn get_http_client() -> Result<&'static Client> {
    static CLIENT: OnceLock<Result<Client>> = OnceLock::new();
    let build_client = || {
        // A redirect would send a secret's value or an identity header to another host.
        let builder = snowchute_core::http::create_client_builder().timeout(TIMEOUT).redirect(redirect::Policy::none());
        // Pooling is disabled because requests are minutes apart, and a frozen process loses its idle connections.
        builder
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| Error::from_source("cannot create an HTTP client", error))
    };
    CLIENT.get_or_init(build_client).as_ref().map_err(Clone::clone)
}

/// Sends `request`, retrying transient errors, and returns the body of a successful response. `request` must be
/// idempotent.
pub async fn send_request(request: RequestBuilder) -> Result<String, CloudError> {
    let mut backoff = BACKOFF.start_backoff();
    let result = loop {
        // An invalid request cannot be cloned, and sending it returns its error.
        let Some(copy) = request.try_clone() else { break send_attempt(request).await };
        let result = send_attempt(copy).await;
        let is_final = result.as_ref().is_ok_and(|(status, body)| !is_retryable(*status, body));
        if is_final || !backoff.wait_for_retry().await {
            break result;
        }
    };
    let (status, body) = result.map_err(|error| Error::from_source("no response", error))?;
    classify_response(status, body)
}

async fn send_attempt(request: RequestBuilder) -> reqwest::Result<(StatusCode, String)> {
    let response = request.send().await?;
    Ok((response.status(), response.text().await?))
}

/// AWS reports throttling with HTTP 400 and an error code.
fn is_retryable(status: StatusCode, body: &str) -> bool {
    is_retryable_status(status) || status == StatusCode::BAD_REQUEST && parse_error_code(body).starts_with("Throttling")
}

fn classify_response(status: StatusCode, body: String) -> Result<String, CloudError> {
    if status.is_success() {
        return Ok(body);
    }
    let code = parse_error_code(&body);
    let message = format!("HTTP {} {code}", status.as_u16()).trim_end().to_owned();
    Err(match (status, code.as_str()) {
        (StatusCode::NOT_FOUND, _) | (_, "ResourceNotFoundException") => CloudError::NotFound(message),
        (StatusCode::FORBIDDEN, _) | (_, "AccessDeniedException") => CloudError::AccessDenied(message),
        _ => CloudError::Other(message),
    })
}

/// Returns the error code in a Google, Azure or AWS (JSON or XML) response, or an empty string.
fn parse_error_code(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let json_code =
        [&json["error"]["status"], &json["error"]["code"], &json["__type"]].into_iter().find_map(Value::as_str);
    let code = json_code.or_else(|| find_xml_text(body, "Code")).and_then(|code| code.rsplit('#').next());
    code.filter(|code| code.chars().all(|c| c.is_ascii_alphabetic() || c == '_')).unwrap_or_default().to_owned()
}

/// Returns the content of the first `element` in `xml`. Entities are not unescaped.
pub fn find_xml_text<'a>(xml: &'a str, element: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{element}>"))?.1.split_once('<')?.0.trim())
}
