//! The Snowflake credentials that the CLI supplies, and the session that all clients of a process share.

use std::sync::Arc;

use async_trait::async_trait;
use snowchute_config::Cloud;
use tokio::sync::Mutex;

use crate::{Error, Result, Secret};

#[derive(Clone, Debug)]
pub enum Credential {
    /// An unencrypted RSA key in PEM format.
    PrivateKey(Secret),
    /// A programmatic access token.
    AccessToken(Secret),
    OAuthToken(Secret),
    /// The identity that a cloud assigns to this process.
    Workload(Cloud),
    /// A token of an OpenID Connect provider, for workload identity federation.
    OidcToken(Secret),
    Password {
        password: Secret,
        passcode: Option<Secret>,
    },
    /// The result of a single sign-on in a browser, which is valid for one login.
    Assertion {
        token: Secret,
        proof_key: Secret,
    },
}

/// Supplies the credential of a connection in `connections.toml`. Only the CLI implements it.
#[async_trait]
pub trait CredentialSource: Send + Sync {
    /// Returns whether the credential can only open a session, as a password or an assertion does. The SQL API accepts
    /// every other kind.
    fn requires_session(&self) -> bool;

    /// Returns the credential, which may require user interaction. `bypass_cache` is set after Snowflake has rejected
    /// the previous one.
    async fn get_credential(&self, bypass_cache: bool) -> Result<Credential>;

    /// Prompts for a one-time passcode. Returns `None` if the process is not interactive.
    async fn prompt_passcode(&self) -> Option<Secret>;
}

/// The tokens of a session in the protocol of Snowflake's drivers.
pub struct SessionTokens {
    pub session_token: Secret,
    /// Renews `session_token`.
    pub master_token: Secret,
}

#[derive(Default)]
pub enum SessionState {
    #[default]
    Closed,
    /// The session has no running statement and no open transaction.
    Idle(SessionTokens),
    /// The login is not repeated, because failed attempts lock the user and each may open a browser.
    Rejected(Error),
}

/// It belongs to the process instead of a warehouse client, so that a user authenticates once for each command.
#[derive(Default)]
pub struct SnowflakeLogin {
    /// `None` if the config specifies the authentication.
    pub source: Option<Arc<dyn CredentialSource>>,
    pub session: Mutex<SessionState>,
}

impl SnowflakeLogin {
    /// Returns whether all SQL must run in the session, because the SQL API does not accept the credential.
    pub fn requires_session(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.requires_session())
    }
}
