//! Exclusive use of the process's session.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::json;
use snowchute_config as config;
use snowchute_core::snowflake_login::{SessionState, SessionTokens, SnowflakeLogin};
use tokio::sync::MutexGuard;

use super::envelope::{Envelope, fetch_envelope};
use super::login::{LoginError, open_session, renew_session};
use crate::error::{ErrorDetail, Result, WarehouseError};
use crate::snowflake::client::{Client, RequestContext};
use crate::snowflake::results::classify_error;
use crate::snowflake::transport::format_query_tag;

const RUNNING_CODES: [&str; 2] = ["333333", "333334"];
const TOKEN_EXPIRED_CODE: &str = "390112";
/// The codes of errors about the session, as opposed to a statement, start with this.
const SESSION_ERROR_PREFIX: &str = "390";
/// Snowflake delays its response to a poll until the statement ends, or for 45 seconds.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Dropping a lease without [`release_session`](Self::release_session) abandons the session, and the next lease logs in
/// again. A statement may still be running in it, and a later DDL statement would commit half of its transaction.
pub struct SessionLease<'a> {
    client: &'a Client,
    config: &'a config::Snowflake,
    login: &'a SnowflakeLogin,
    state: MutexGuard<'a, SessionState>,
    tokens: SessionTokens,
    /// Whether the session was idle before this lease, and has run no statement since. It may have expired.
    is_unverified: bool,
}

impl<'a> SessionLease<'a> {
    /// Waits for the session, and logs in if there is none.
    pub async fn acquire_session(
        client: &'a Client,
        config: &'a config::Snowflake,
        login: &'a SnowflakeLogin,
    ) -> Result<Self> {
        let mut state = login.session.lock().await;
        let is_unverified = matches!(*state, SessionState::Idle(_));
        let tokens = take_tokens(&mut state, client, config, login).await?;
        Ok(Self { client, config, login, state, tokens, is_unverified })
    }

    /// Makes the session available to the next lease. It must have no running statement and no open transaction.
    pub fn release_session(mut self) {
        *self.state = SessionState::Idle(self.tokens);
    }

    /// Runs the single statement `sql`. After any error except `Unavailable`, the statement has ended.
    pub async fn run_statement(&mut self, sql: &str, tag: &str) -> Result<Envelope> {
        let body = json!({ "sqlText": sql, "asyncExec": false, "parameters": { "QUERY_TAG": format_query_tag(tag) } });
        let build_request = |RequestContext { http_client, base_url, .. }: RequestContext| {
            http_client.post(format!("{base_url}/queries/v1/query-request")).json(&body)
        };
        let mut response = self.send_request(&build_request).await?;
        if std::mem::take(&mut self.is_unverified) && response.get_code().starts_with(SESSION_ERROR_PREFIX) {
            self.tokens = take_tokens(&mut self.state, self.client, self.config, self.login).await?;
            response = self.send_request(&build_request).await?;
        }
        while RUNNING_CODES.contains(&response.get_code()) {
            let Some(path) = response.data["getResultUrl"].as_str().filter(|path| path.starts_with('/')) else {
                return Err(WarehouseError::Unavailable("Snowflake sent no URL for a running statement".into()));
            };
            tokio::time::sleep(POLL_INTERVAL).await;
            let build_poll = |RequestContext { http_client, base_url, .. }: RequestContext| {
                http_client.get(format!("{base_url}{path}"))
            };
            response = self.send_request(&build_poll).await?;
        }
        match response.success {
            true => Ok(response),
            false if response.get_code().starts_with(SESSION_ERROR_PREFIX) => {
                Err(WarehouseError::Unavailable(format!("Snowflake: {}", response.get_message()).into()))
            }
            false => Err(classify_error(response.get_message())),
        }
    }

    /// Sends a request, and sends it again if the session token had to be renewed.
    async fn send_request(
        &mut self,
        build_request: &(dyn Fn(RequestContext) -> RequestBuilder + Sync),
    ) -> Result<Envelope> {
        let response = fetch_envelope(self.client, Some(&self.tokens.session_token), build_request).await?;
        if response.get_code() != TOKEN_EXPIRED_CODE {
            return Ok(response);
        }
        let Some(tokens) = renew_session(self.client, &self.tokens).await? else { return Ok(response) };
        self.tokens = tokens;
        fetch_envelope(self.client, Some(&self.tokens.session_token), build_request).await
    }
}

/// Removes the tokens from `state`, or logs in if it has none.
async fn take_tokens(
    state: &mut SessionState,
    client: &Client,
    config: &config::Snowflake,
    login: &SnowflakeLogin,
) -> Result<SessionTokens> {
    let error = match std::mem::take(state) {
        SessionState::Idle(tokens) => return Ok(tokens),
        SessionState::Rejected(error) => error,
        SessionState::Closed => match open_session(client, config, login).await {
            Ok(tokens) => return Ok(tokens),
            Err(LoginError::Unreachable(error)) => return Err(error),
            Err(LoginError::Rejected(error)) => error,
        },
    };
    *state = SessionState::Rejected(error.clone());
    Err(WarehouseError::Unavailable(ErrorDetail::from_error(error)))
}
