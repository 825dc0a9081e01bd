//! The HTTP server for the platforms that invoke a function with a POST request.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::extract::rejection::BytesRejection;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use snowchute_core::{Error, Result};
use tokio::net::TcpListener;
use tracing::{Instrument, Span};

use crate::dispatch::Dispatcher;
use crate::environment::Environment;
use crate::events::DecodedEvent;

/// An event is a few kilobytes, and Event Grid's largest batch is one megabyte.
const MAX_BODY_BYTES: usize = 4 << 20;
/// One minute less than Pub/Sub's maximum acknowledgement deadline for a push.
const DEFAULT_TIMEOUT_SECS: u32 = 540;

pub trait Protocol: Send + Sync + 'static {
    fn get_listen_address(&self) -> SocketAddr;

    /// Creates a span with the fields that the platform uses to correlate log lines with their invocation.
    fn create_span(&self, headers: &HeaderMap) -> Span;

    /// Decodes the events in a request. An error means that `body` is not in the platform's format.
    fn decode_request(
        &self,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
        now: DateTime<Utc>,
    ) -> serde_json::Result<Vec<DecodedEvent>>;
}

pub fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub async fn serve_http(protocol: impl Protocol, environment: &Environment, dispatcher: &Dispatcher) -> Result<()> {
    let timeout_secs = environment.parse_variable("SNOWCHUTE_TIMEOUT_SECS", "a whole number of seconds, above zero")?;
    let timeout = Duration::from_secs(timeout_secs.map_or(DEFAULT_TIMEOUT_SECS, NonZeroU32::get).into());
    let address = protocol.get_listen_address();
    let build_listen_error = |error| Error::from_source(format_args!("cannot listen on {address}"), error);
    let listener = TcpListener::bind(address).await.map_err(build_listen_error)?.tap_io(|connection| {
        // If this fails, responses are only delayed.
        let _ = connection.set_nodelay(true);
    });
    let server = Arc::new(Server { protocol, dispatcher: dispatcher.clone(), timeout });
    let handler = post(move |uri: Uri, headers: HeaderMap, body| async move {
        let span = server.protocol.create_span(&headers);
        server.handle_request(uri.path(), &headers, body).instrument(span).await
    });
    let routes = Router::new().route("/", handler.clone().get(StatusCode::OK)).route("/{*path}", handler);
    tracing::info!(event = "function_started", version = env!("CARGO_PKG_VERSION"), "listening on {address}");
    axum::serve(listener, routes.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .with_graceful_shutdown(dispatcher.shutdown.clone().cancelled_owned())
        .await
        .map_err(build_listen_error)?;
    dispatcher.wait_for_shutdown().await;
    Ok(())
}

struct Server<P> {
    protocol: P,
    dispatcher: Dispatcher,
    timeout: Duration,
}

/// The body is always a JSON object, because Azure fails an invocation with any other response.
type JsonResponse = (StatusCode, Json<Value>);

impl<P: Protocol> Server<P> {
    async fn handle_request(
        &self,
        path: &str,
        headers: &HeaderMap,
        body: Result<Bytes, BytesRejection>,
    ) -> JsonResponse {
        let deadline = self.dispatcher.create_deadline(self.timeout);
        let events = match body
            .map(|body| self.protocol.decode_request(path, headers, &body, self.dispatcher.clock.get_time()))
        {
            Ok(Ok(events)) => events,
            Ok(Err(error)) => {
                return reject_request(StatusCode::BAD_REQUEST, &format!("the body is not JSON: {error}"));
            }
            Err(rejection) => return reject_request(rejection.status(), &rejection.body_text()),
        };
        match self.dispatcher.dispatch_message(events, &deadline).await {
            Ok(()) => (StatusCode::OK, Json(json!({}))),
            Err(error @ Error::Cancelled) => build_error_response(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
            Err(error) => build_error_response(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
        }
    }
}

fn reject_request(status: StatusCode, reason: &str) -> JsonResponse {
    tracing::warn!(event = "request_rejected", "{reason}");
    build_error_response(status, reason)
}

fn build_error_response(status: StatusCode, reason: &str) -> JsonResponse {
    (status, Json(json!({ "error": reason })))
}
