//! Opens a session, and renews its token.

use serde_json::{Value, json};
use snowchute_config as config;
use snowchute_core::snowflake_login::{SessionTokens, SnowflakeLogin};
use snowchute_core::{Error, Secret};

use super::envelope::{Envelope, fetch_envelope};
use crate::error::{Result, WarehouseError};
use crate::snowflake::client::{Client, RequestContext};
use crate::snowflake::fixes::append_fix;
use crate::snowflake::syntax::{fold_identifier_case, quote_if_needed};

const STATEMENT_TIMEOUT_SECS: u32 = 3_600;

pub enum LoginError {
    /// There is no credential, or Snowflake rejected it.
    Rejected(Error),
    Unreachable(WarehouseError),
}

/// Logs in with the client's credential, and completes multi-factor authentication if Snowflake requests it.
pub async fn open_session(
    client: &Client,
    config: &config::Snowflake,
    login: &SnowflakeLogin,
) -> Result<SessionTokens, LoginError> {
    let data = build_client_data(config);
    let mut credential_data = client.authenticator.build_login_fields().await.map_err(LoginError::Rejected)?;
    credential_data.extend(data.as_object().cloned().unwrap_or_default());
    let mut body = json!({ "data": credential_data });
    let mut response = send_login(client, config, &body).await?;
    if !response.success
        && response.get_message().contains("TOTP")
        && let Some(source) = &login.source
        && let Some(passcode) = source.prompt_passcode().await
    {
        body["data"]["EXT_AUTHN_DUO_METHOD"] = "passcode".into();
        body["data"]["PASSCODE"] = passcode.expose_secret().into();
        response = send_login(client, config, &body).await?;
    } else if response.data["nextAction"].as_str().is_some_and(|action| action.starts_with("EXT_AUTHN_DUO")) {
        body["data"]["EXT_AUTHN_DUO_METHOD"] = "push".into();
        body["inFlightCtx"] = response.data["inFlightCtx"].take();
        response = send_login(client, config, &body).await?;
    }
    if response.data["nextAction"] == "EXT_AUTHN_SUCCESS" {
        let body = json!({ "data": data, "inFlightCtx": response.data["inFlightCtx"] });
        response = send_login(client, config, &body).await?;
    }
    parse_tokens(&response, "token").ok_or_else(|| {
        let message = append_fix(response.get_message());
        LoginError::Rejected(Error::Retryable(format!("cannot log in to {}: {message}", config.account)))
    })
}

/// Returns new tokens for the session of `tokens`, or `None` if it has ended.
pub async fn renew_session(client: &Client, tokens: &SessionTokens) -> Result<Option<SessionTokens>> {
    let body = json!({ "oldSessionToken": tokens.session_token.expose_secret(), "requestType": "RENEW" });
    let build_request = |RequestContext { http_client, base_url, .. }: RequestContext| {
        http_client.post(format!("{base_url}/session/token-request")).json(&body)
    };
    Ok(parse_tokens(&fetch_envelope(client, Some(&tokens.master_token), build_request).await?, "sessionToken"))
}

/// Snowflake sends JSON results to a client that it does not recognise as one of its drivers.
fn build_client_data(config: &config::Snowflake) -> Value {
    json!({
        "CLIENT_APP_ID": "snowchute",
        "CLIENT_APP_VERSION": env!("CARGO_PKG_VERSION"),
        "CLIENT_ENVIRONMENT": { "APPLICATION": "snowchute", "OS": std::env::consts::OS },
        "ACCOUNT_NAME": config.format_account_name(),
        "LOGIN_NAME": config.user.as_deref().unwrap_or_default(),
        "SESSION_PARAMETERS": {
            "AUTOCOMMIT": true,
            "TIMEZONE": "UTC",
            "STATEMENT_TIMEOUT_IN_SECONDS": STATEMENT_TIMEOUT_SECS,
        },
    })
}

async fn send_login(client: &Client, config: &config::Snowflake, body: &Value) -> Result<Envelope, LoginError> {
    let names = [
        ("databaseName", Some(&config.database)),
        ("schemaName", Some(&config.schema)),
        ("warehouse", Some(&config.warehouse)),
        ("roleName", config.role.as_ref()),
    ];
    let query = names.map(|(key, name)| (key, name.filter(|name| !name.is_unset()).map(format_login_name)));
    let build_request = |RequestContext { http_client, base_url, .. }: RequestContext| {
        http_client.post(format!("{base_url}/session/v1/login-request")).query(&query).json(body)
    };
    fetch_envelope(client, None, build_request).await.map_err(LoginError::Unreachable)
}

/// A login parses each name as SQL does, so a name with a symbol needs quotes.
fn format_login_name(name: &config::Identifier) -> String {
    quote_if_needed(&fold_identifier_case(name.as_str()))
}

fn parse_tokens(response: &Envelope, token_field: &str) -> Option<SessionTokens> {
    let session_token = response.get_secret(token_field).filter(|_| response.success)?;
    Some(SessionTokens { session_token, master_token: response.get_secret("masterToken").unwrap_or(Secret::new("")) })
}
