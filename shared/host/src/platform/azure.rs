//! An Azure Functions custom handler. The Functions host POSTs each invocation to the path of the function's name.

use std::net::{Ipv4Addr, SocketAddr};

use axum::http::HeaderMap;
use chrono::{DateTime, Utc};
use snowchute_core::Result;
use tracing::Span;

use super::server::{Protocol, get_header};
use crate::environment::Environment;
use crate::events::{DecodedEvent, azure};

pub const PORT_VARIABLE: &str = "FUNCTIONS_CUSTOMHANDLER_PORT";

pub struct CustomHandler {
    port: u16,
}

impl CustomHandler {
    pub fn new(environment: &Environment) -> Result<Self> {
        Ok(Self { port: environment.parse_variable(PORT_VARIABLE, "a port number")?.unwrap_or_default() })
    }
}

impl Protocol for CustomHandler {
    fn get_listen_address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    fn create_span(&self, headers: &HeaderMap) -> Span {
        tracing::info_span!("call", invocationId = get_header(headers, "x-azure-functions-invocationid"))
    }

    fn decode_request(
        &self,
        path: &str,
        _: &HeaderMap,
        body: &[u8],
        now: DateTime<Utc>,
    ) -> serde_json::Result<Vec<DecodedEvent>> {
        azure::decode_invocation(path.trim_matches('/'), body, now)
    }
}
