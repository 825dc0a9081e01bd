//! Opens a sign-in page in the browser, and receives its result on a loopback port.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header::{ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_ORIGIN, CONNECTION, ORIGIN};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use snowchute_config::is_secure_url;
use snowchute_core::{Error, Result};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::{Url, form_urlencoded};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(300);
/// The time for which the server keeps running after the result, so that the browser receives its response.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// The query or body parameters of a request from the browser.
pub type Parameters = HashMap<String, String>;

pub struct CallbackListener {
    listener: TcpListener,
    pub port: u16,
}

struct CallbackState {
    /// The only origin whose scripts may send the result.
    account_origin: String,
    is_result: Box<dyn Fn(&Parameters) -> bool + Send + Sync>,
    sender: mpsc::Sender<Parameters>,
}

impl CallbackListener {
    /// Listens on `port` of the loopback interface, or on a free port if it is 0.
    pub async fn bind_port(port: u16) -> Result<Self> {
        let build_error = |error| Error::from_source(format_args!("cannot listen on 127.0.0.1:{port}"), error);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(build_error)?;
        Ok(Self { port: listener.local_addr().map_err(build_error)?.port(), listener })
    }

    /// Opens `sign_in_url`, and returns the parameters of the first request that `is_result` accepts.
    pub async fn receive_result(
        self,
        sign_in_url: &str,
        account_url: &str,
        is_result: impl Fn(&Parameters) -> bool + Send + Sync + 'static,
    ) -> Result<Parameters> {
        if !is_secure_url(sign_in_url) {
            return Err(Error::Retryable("the URL of the sign-in page is not an https:// URL".to_owned()));
        }
        let (sender, mut receiver) = mpsc::channel(1);
        let account_origin = Url::parse(account_url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let state = Arc::new(CallbackState { account_origin, is_result: Box::new(is_result), sender: sender.clone() });
        let router = Router::new().fallback(handle_request).with_state(state);
        let server = axum::serve(self.listener, router).with_graceful_shutdown(async move { sender.closed().await });
        let server = tokio::spawn(server.into_future());

        eprint_line!("Sign in to Snowflake in your browser. If it does not open, visit:\n{sign_in_url}");
        let url = sign_in_url.to_owned();
        // A text-mode browser blocks until it exits.
        tokio::task::spawn_blocking(move || webbrowser::open(&url));
        let result = tokio::time::timeout(SIGN_IN_TIMEOUT, receiver.recv()).await;
        drop(receiver);
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, server).await;
        result.ok().flatten().ok_or_else(|| {
            Error::Retryable(format!(
                "the sign-in did not finish in {} s. The browser must run on this machine; otherwise use a key pair",
                SIGN_IN_TIMEOUT.as_secs()
            ))
        })
    }
}

/// Snowflake either redirects to this server, or posts the result from a script after a CORS preflight request.
async fn handle_request(
    State(state): State<Arc<CallbackState>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let origin = headers.get(ORIGIN).filter(|origin| *origin != "null");
    if origin.map_or(method != Method::GET, |origin| *origin != *state.account_origin) {
        return StatusCode::FORBIDDEN.into_response();
    }
    let parameters = match serde_json::from_str::<serde_json::Map<_, _>>(&body) {
        Ok(json) => json.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.to_owned()))).collect(),
        Err(_) => form_urlencoded::parse(uri.query().unwrap_or(&body).as_bytes()).into_owned().collect(),
    };
    if method != Method::OPTIONS {
        if !(state.is_result)(&parameters) {
            return StatusCode::NOT_FOUND.into_response();
        }
        let _ = state.sender.try_send(parameters);
    }
    let headers = [
        (ACCESS_CONTROL_ALLOW_ORIGIN, state.account_origin.as_str()),
        (ACCESS_CONTROL_ALLOW_HEADERS, "Content-Type"),
        (CONNECTION, "close"),
    ];
    let body = match origin {
        // The script queries whether the client will cache a token.
        Some(_) => r#"{"consent":false}"#,
        None => "snowchute has received the result. You can close this window.",
    };
    (headers, body).into_response()
}

/// Sends `request`, and parses its JSON response, whatever its status. `operation` starts the error message.
pub async fn fetch_json(
    operation: &str,
    build_request: impl FnOnce(&reqwest::Client) -> reqwest::RequestBuilder,
) -> Result<serde_json::Value> {
    let builder = snowchute_core::http::create_client_builder().redirect(reqwest::redirect::Policy::none());
    let send_request = async {
        let request = build_request(&builder.timeout(Duration::from_secs(60)).build()?);
        request.header(reqwest::header::ACCEPT, "application/json").send().await?.json().await
    };
    send_request.await.map_err(|error: reqwest::Error| {
        Error::from_source(format_args!("cannot {operation}"), error)
            .with_hint(snowchute_warehouse::snowflake::ACCOUNT_FIX)
    })
}
