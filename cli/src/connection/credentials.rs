//! Selects the authentication of a connection, and supplies its credential.

use std::io::IsTerminal;
use std::sync::OnceLock;

use async_trait::async_trait;
use snowchute_config::{Cloud, ConnectionTarget};
use snowchute_core::snowflake_login::{Credential, CredentialSource};
use snowchute_core::{Result, Secret};

use super::oauth::OAuthClient;
use super::private_key::{has_private_key, read_private_key};
use super::settings::ConnectionSettings;
use super::sso::SingleSignOn;
use crate::console::suspend_progress_bars;

const AUTHENTICATORS: &str = "snowflake, snowflake_jwt, programmatic_access_token, externalbrowser, \
                              oauth_authorization_code, oauth or workload_identity";

pub enum ConnectionCredentials {
    /// The key is read on first use, so that a command that sends no request prompts for no passphrase.
    KeyPair(ConnectionSettings, OnceLock<Result<Secret>>),
    Fixed(Credential),
    SingleSignOn(SingleSignOn),
    OAuth(Box<OAuthClient>),
}

impl ConnectionCredentials {
    /// Fails if `settings` lacks a key that its authenticator requires. Sends no request.
    pub fn from_settings(settings: ConnectionSettings, target: &ConnectionTarget) -> Result<Self> {
        let authenticator = select_authenticator(&settings)?;
        let require = |value: Option<Secret>, key: &str| {
            value
                .ok_or_else(|| settings.build_error(format_args!("the authenticator {authenticator} requires `{key}`")))
        };
        if matches!(authenticator.as_str(), "snowflake" | "snowflake_jwt" | "externalbrowser") {
            require(target.user.clone().map(Secret::new), "user")?;
        }
        Ok(match authenticator.as_str() {
            "snowflake_jwt" => Self::KeyPair(settings, OnceLock::new()),
            "snowflake" => {
                let password = require(settings.get_secret("password"), "password")?;
                Self::Fixed(Credential::Password { password, passcode: settings.get_secret("passcode") })
            }
            "programmatic_access_token" => {
                let token = read_token(&settings)?.or_else(|| settings.get_secret("password"));
                Self::Fixed(Credential::AccessToken(require(token, "token")?))
            }
            "oauth" => Self::Fixed(Credential::OAuthToken(require(read_token(&settings)?, "token")?)),
            "externalbrowser" => Self::SingleSignOn(SingleSignOn::new(target)),
            "oauth_authorization_code" => Self::OAuth(Box::new(OAuthClient::new(&settings, target)?)),
            "workload_identity" => {
                let provider = settings.get_value("workload_identity_provider").unwrap_or_default();
                Self::Fixed(match provider.to_lowercase().as_str() {
                    "aws" => Credential::Workload(Cloud::Aws),
                    "azure" => Credential::Workload(Cloud::Azure),
                    "gcp" => Credential::Workload(Cloud::Gcp),
                    "oidc" => Credential::OidcToken(require(read_token(&settings)?, "token")?),
                    _ => {
                        return Err(settings.build_error("set `workload_identity_provider` to AWS, AZURE, GCP or OIDC"));
                    }
                })
            }
            other => {
                return Err(
                    settings.build_error(format_args!("`authenticator` is `{other}`, but must be {AUTHENTICATORS}"))
                );
            }
        })
    }
}

#[async_trait]
impl CredentialSource for ConnectionCredentials {
    fn requires_session(&self) -> bool {
        matches!(self, Self::Fixed(Credential::Password { .. }) | Self::SingleSignOn(_))
    }

    async fn get_credential(&self, bypass_cache: bool) -> Result<Credential> {
        match self {
            Self::KeyPair(settings, key) => {
                let read_key = || suspend_progress_bars(|| read_private_key(settings));
                key.get_or_init(read_key).clone().map(Credential::PrivateKey)
            }
            Self::Fixed(credential) => Ok(credential.clone()),
            Self::SingleSignOn(single_sign_on) => single_sign_on.fetch_assertion().await,
            Self::OAuth(client) => client.get_access_token(bypass_cache).await.map(Credential::OAuthToken),
        }
    }

    async fn prompt_passcode(&self) -> Option<Secret> {
        let prompt = || dialoguer::Password::new().with_prompt("Passcode from your authenticator app").interact().ok();
        std::io::stdin().is_terminal().then(|| suspend_progress_bars(prompt))?.map(Secret::new)
    }
}

/// Returns the authenticator in lower case. If none is set, the credential that is present determines it.
fn select_authenticator(settings: &ConnectionSettings) -> Result<String> {
    let configured = settings.get_value("authenticator").map(|name| name.to_lowercase());
    Ok(match configured.as_deref() {
        None | Some("snowflake") if has_private_key(settings) => "snowflake_jwt",
        Some("username_password_mfa") => "snowflake",
        Some(name) => name,
        None if settings.get_value("password").is_some() => "snowflake",
        None if read_token(settings)?.is_some() => "programmatic_access_token",
        None => {
            return Err(settings.build_error(
                "set `private_key_file`, `token` or `password`, or `authenticator = \"oauth_authorization_code\"` to \
                 use a browser",
            ));
        }
    }
    .to_owned())
}

fn read_token(settings: &ConnectionSettings) -> Result<Option<Secret>> {
    let file_content = settings.read_referenced_file(&["token_file_path"])?;
    let token = file_content.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(token.or_else(|| settings.get_value("token")).map(|token| Secret::new(token.trim())))
}
