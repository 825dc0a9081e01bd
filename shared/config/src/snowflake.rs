//! The `[snowflake]` table, and its completion from a connection in `connections.toml`.

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::account::Account;
use crate::location::{Cloud, Location};
use crate::scalars::{Identifier, SecretName};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Snowflake {
    /// The name of a connection in Snowflake's `connections.toml`, for the CLI. It provides the account and the
    /// credentials, and the defaults of `database`, `schema`, `warehouse` and `role`.
    pub connection: Option<String>,
    /// The account identifier, such as `myorg-myaccount`. Required without `connection`.
    #[schemars(skip_serializing_if = "String::is_empty")]
    pub account: String,
    /// The database that contains the destination tables. Required without `connection`.
    #[schemars(skip_serializing_if = "Identifier::is_unset")]
    pub database: Identifier,
    /// The default schema of the destination tables. Required without `connection`.
    #[schemars(skip_serializing_if = "Identifier::is_unset")]
    pub schema: Identifier,
    /// The virtual warehouse that runs the load transactions. Required without `connection`.
    #[schemars(skip_serializing_if = "Identifier::is_unset")]
    pub warehouse: Identifier,
    /// The role to use. Defaults to the user's default role.
    pub role: Option<Identifier>,
    /// The user name. Required for key-pair authentication.
    pub user: Option<String>,
    /// For key-pair authentication, the secret that contains an unencrypted RSA private key in PEM format.
    pub private_key: Option<SecretName>,
    /// The secret that contains a programmatic access token (PAT).
    pub token: Option<SecretName>,
    /// The cloud provider to use for workload identity federation. If neither `private_key` nor `token` is set, it
    /// defaults to the provider of the work bucket.
    pub workload_identity: Option<Cloud>,
    /// The schema that contains snowchute's ledgers, pipes and stages.
    pub ledger_schema: Identifier,
    /// The external stage in `ledger_schema` that points to the work bucket.
    pub stage: Identifier,
    /// The internal stage in `ledger_schema` to which files are uploaded if `storage.work` is a local directory.
    pub internal_stage: Identifier,
    /// The notification integration that `auto_ingest` requires on Google Cloud and Azure.
    pub notification_integration: Option<Identifier>,
    /// The ARN of the SNS topic that notifies `auto_ingest` pipes of new files on AWS. The environment variable
    /// `SNOWCHUTE_SNS_TOPIC` overrides it.
    pub sns_topic: Option<String>,
    /// Declares that the role is exempt from the tables' masking and row access policies, so it reads every row
    /// unmasked. If `false`, an operation fails when it must read a table that has a policy or a tag.
    pub policy_exempt: bool,
    /// The base URL of the account. Defaults to `https://<account>.snowflakecomputing.com`.
    pub url: Option<String>,
    /// Whether `account`, `url` and `user` have been read from `connection`.
    #[serde(skip)]
    pub(crate) is_connection_applied: bool,
}

impl Default for Snowflake {
    fn default() -> Self {
        Self {
            connection: None,
            account: String::new(),
            database: Identifier::UNSET,
            schema: Identifier::UNSET,
            warehouse: Identifier::UNSET,
            role: None,
            user: None,
            private_key: None,
            token: None,
            workload_identity: None,
            ledger_schema: Identifier::from_static("snowchute"),
            stage: Identifier::from_static("work"),
            internal_stage: Identifier::from_static("uploads"),
            notification_integration: None,
            sns_topic: None,
            policy_exempt: false,
            url: None,
            is_connection_applied: false,
        }
    }
}

/// The values that a connection in `connections.toml` contributes to `[snowflake]`.
pub struct ConnectionTarget {
    pub name: String,
    pub account: Account,
    pub url: String,
    pub user: Option<String>,
    pub database: Option<Identifier>,
    pub schema: Option<Identifier>,
    pub warehouse: Option<Identifier>,
    pub role: Option<Identifier>,
}

impl Snowflake {
    /// Replaces the account and the authentication with those of `target`, which also fills the unset names.
    ///
    /// `url` is never taken from the config, so that a project cannot redirect the credentials of a connection.
    pub(crate) fn apply_connection(&mut self, target: ConnectionTarget) {
        (self.connection, self.is_connection_applied) = (Some(target.name), true);
        (self.account, self.url, self.user) = (target.account.identifier, Some(target.url), target.user);
        (self.private_key, self.token, self.workload_identity) = (None, None, None);
        self.database.fill_unset(target.database);
        self.schema.fill_unset(target.schema);
        self.warehouse.fill_unset(target.warehouse);
        self.role = self.role.take().or(target.role);
    }

    /// Returns the account's base URL, without a trailing slash.
    pub fn format_base_url(&self) -> String {
        match &self.url {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None => Account::parse_account(&self.account).map(|account| account.format_url()).unwrap_or_default(),
        }
    }

    /// Returns the account name that a login and a JWT contain.
    pub fn format_account_name(&self) -> String {
        Account::parse_account(&self.account).map(|account| account.get_name().to_uppercase()).unwrap_or_default()
    }

    /// Returns whether staged files must be uploaded, because Snowflake cannot read the location `work`. An emulator
    /// that `url` selects on this machine can read a local directory.
    pub fn uses_internal_stage(&self, work: &Location) -> bool {
        let is_emulator = self.connection.is_none() && self.url.as_deref().is_some_and(is_loopback_url);
        work.get_cloud().is_none() && !is_emulator
    }
}

/// Returns whether credentials may be sent to `url`, because it uses TLS or stays on this machine.
pub fn is_secure_url(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| url.scheme() == "https") || is_loopback_url(url)
}

fn is_loopback_url(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")))
}
