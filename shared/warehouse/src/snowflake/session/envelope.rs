//! The JSON object that wraps every response of the drivers' protocol.

use reqwest::RequestBuilder;
use reqwest::header::AUTHORIZATION;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use snowchute_core::Secret;
use uuid::Uuid;

use crate::error::{Result, WarehouseError};
use crate::snowflake::client::{Client, RequestContext};

/// A failure also has HTTP status 200.
#[derive(Deserialize)]
pub struct Envelope {
    pub success: bool,
    code: Option<String>,
    message: Option<String>,
    #[serde(default)]
    pub data: serde_json::Value,
}

impl Envelope {
    pub fn get_code(&self) -> &str {
        self.code.as_deref().unwrap_or_default()
    }

    pub fn get_message(&self) -> &str {
        self.message.as_deref().unwrap_or("no message")
    }

    /// Returns the string `field` of the data.
    pub fn get_secret(&self, field: &str) -> Option<Secret> {
        self.data[field].as_str().map(Secret::new)
    }

    /// The error omits the parser's message, which could quote a credential.
    pub fn parse_data<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_value(self.data)
            .map_err(|_| WarehouseError::Unavailable("Snowflake sent a response with unexpected fields".into()))
    }
}

/// Sends the request that `build_request` creates, with `token` if there is one. Snowflake runs the retries of one
/// request id only once.
pub async fn fetch_envelope(
    client: &Client,
    token: Option<&Secret>,
    build_request: impl Fn(RequestContext) -> RequestBuilder,
) -> Result<Envelope> {
    let request_id = Uuid::new_v4().to_string();
    let build_attempt = |context: RequestContext| {
        let query = [("requestId", Some(request_id.as_str())), ("retryCount", context.is_retry.then_some("1"))];
        let request = build_request(context).query(&query);
        match token {
            Some(token) => request.header(AUTHORIZATION, format!("Snowflake Token=\"{}\"", token.expose_secret())),
            None => request,
        }
    };
    client.send_without_bearer_token(build_attempt).await?.parse_json()
}
