//! Credentials from the user's login to a cloud's CLI, which `object_store` does not read: AWS profiles and SSO,
//! `az login`, and every type of Google's application default credentials.

use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::azure::AzureCredential;
use object_store::gcp::GcpCredential;
use serde::Deserialize;

use crate::{Clock, Error, Result, TokenCache};

/// With the value `false`, no CLI is run, and `object_store` uses the machine's own identity.
pub(super) const ENABLE_VARIABLE: &str = "SNOWCHUTE_CLI_LOGIN";
/// `gcloud` prints no expiry. Each CLI renews a token that has less time left than this.
const CACHE_DURATION: TimeDelta = TimeDelta::minutes(3);
const EXPIRY_MARGIN: TimeDelta = TimeDelta::minutes(1);

/// A credential that a CLI prints.
pub(super) trait CliCredential: fmt::Debug + Send + Sync + Sized + 'static {
    const PROGRAM: &str;
    const ARGUMENTS: &[&str];
    const LOGIN_COMMAND: &str;

    /// Returns the credential, and its expiry if the output has one.
    fn parse_output(stdout: &str) -> Option<(Self, Option<DateTime<Utc>>)>;
}

impl CliCredential for AwsCredential {
    const PROGRAM: &str = if cfg!(windows) { "aws.exe" } else { "aws" };
    const ARGUMENTS: &[&str] = &["configure", "export-credentials", "--format", "process"];
    const LOGIN_COMMAND: &str = "`aws sso login` or `aws configure` with version 2 of the AWS CLI";

    fn parse_output(stdout: &str) -> Option<(Self, Option<DateTime<Utc>>)> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Output {
            access_key_id: String,
            secret_access_key: String,
            session_token: Option<String>,
            expiration: Option<DateTime<Utc>>,
        }
        let Output { access_key_id, secret_access_key, session_token, expiration } =
            serde_json::from_str(stdout).ok()?;
        Some((Self { key_id: access_key_id, secret_key: secret_access_key, token: session_token }, expiration))
    }
}

impl CliCredential for AzureCredential {
    const PROGRAM: &str = if cfg!(windows) { "az.cmd" } else { "az" };
    const ARGUMENTS: &[&str] =
        &["account", "get-access-token", "--output", "json", "--resource", "https://storage.azure.com"];
    const LOGIN_COMMAND: &str = "`az login`";

    fn parse_output(stdout: &str) -> Option<(Self, Option<DateTime<Utc>>)> {
        let output: serde_json::Value = serde_json::from_str(stdout).ok()?;
        let expiry = output["expires_on"].as_i64().and_then(DateTime::from_timestamp_secs);
        Some((Self::BearerToken(parse_bearer_token(output["accessToken"].as_str()?)?), expiry))
    }
}

impl CliCredential for GcpCredential {
    const PROGRAM: &str = if cfg!(windows) { "gcloud.cmd" } else { "gcloud" };
    const ARGUMENTS: &[&str] = &["auth", "application-default", "print-access-token"];
    const LOGIN_COMMAND: &str = "`gcloud auth application-default login`";

    fn parse_output(stdout: &str) -> Option<(Self, Option<DateTime<Utc>>)> {
        Some((Self { bearer: parse_bearer_token(stdout)? }, None))
    }
}

/// Rejects text that is not valid in an `Authorization` header.
fn parse_bearer_token(text: &str) -> Option<String> {
    let token = text.trim();
    (!token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())).then(|| token.to_owned())
}

/// Runs the CLI at the first request, and again when the cached credential is due for renewal.
#[derive(Debug)]
pub(super) struct CliLogin<Credential> {
    executable: PathBuf,
    clock: Clock,
    cache: TokenCache<Arc<Credential>>,
}

impl<Credential: CliCredential> CliLogin<Credential> {
    /// Returns `None` if no directory of `search_path` contains the CLI. Relative directories are not searched.
    pub(super) fn find_executable(search_path: &str, clock: &Clock) -> Option<Arc<Self>> {
        let mut candidates = std::env::split_paths(search_path).map(|directory| directory.join(Credential::PROGRAM));
        let executable = candidates.find(|path| path.is_absolute() && path.is_file())?;
        Some(Arc::new(Self { executable, clock: clock.clone(), cache: TokenCache::new(clock.clone()) }))
    }

    fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(arguments).stdin(Stdio::null());
        command
    }

    /// Returns the credential and the time until which it may be cached. An error never includes the CLI's stdout,
    /// which may contain a credential.
    async fn fetch_credential(&self) -> Result<(Arc<Credential>, DateTime<Utc>)> {
        let build_error = |cause: &str| {
            Error::Retryable(format!(
                "`{} {}` returned no credential ({cause}). Run {}, or set {ENABLE_VARIABLE}=false to use this \
                 machine's identity",
                Credential::PROGRAM,
                Credential::ARGUMENTS.join(" "),
                Credential::LOGIN_COMMAND,
            ))
        };
        let mut command = self.build_command(Credential::ARGUMENTS);
        let output = tokio::task::spawn_blocking(move || command.output()).await.map_err(|_| Error::Cancelled)?;
        let output = output.map_err(|error| build_error(&error.to_string()))?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
            return Err(build_error(&format!("{}: {stderr:.300}", output.status)));
        }
        let parsed = Credential::parse_output(&String::from_utf8_lossy(&output.stdout));
        let (credential, expiry) = parsed.ok_or_else(|| build_error("its output has an unexpected format"))?;
        let cache_limit = self.clock.get_time() + CACHE_DURATION;
        let valid_until = expiry.map_or(cache_limit, |expiry| cache_limit.min(expiry - EXPIRY_MARGIN));
        Ok((Arc::new(credential), valid_until))
    }
}

impl CliLogin<AwsCredential> {
    /// Returns the region of the active profile, if it sets one. Blocks until the CLI exits.
    pub(super) fn read_profile_region(&self) -> Option<String> {
        let output = self.build_command(&["configure", "get", "region"]).output().ok()?;
        let region = String::from_utf8(output.stdout).ok()?.trim().to_owned();
        // The region becomes part of a host name.
        let is_valid = !region.is_empty() && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_valid.then_some(region)
    }
}

#[async_trait]
impl<Credential: CliCredential> CredentialProvider for CliLogin<Credential> {
    type Credential = Credential;

    async fn get_credential(&self) -> object_store::Result<Arc<Credential>> {
        let result = self.cache.get_or_fetch(self.fetch_credential()).await;
        result.map_err(|error| object_store::Error::Generic { store: "login", source: error.into() })
    }
}
