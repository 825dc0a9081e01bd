//! Validates the `[snowflake]` table.

use crate::account::Account;
use crate::error::ValidationError;
use crate::snowflake::{Snowflake, is_secure_url};

pub fn validate_snowflake(snowflake: &Snowflake) -> Result<(), ValidationError> {
    match snowflake.connection {
        Some(_) if snowflake.is_connection_applied => {}
        Some(_) => check_connection_keys(snowflake)?,
        None => check_account_keys(snowflake)?,
    }
    ValidationError::fail_if(snowflake.schema == snowflake.ledger_schema, "schema", "must differ from `ledger_schema`")
}

fn check_connection_keys(snowflake: &Snowflake) -> Result<(), ValidationError> {
    let keys = [
        ("account", !snowflake.account.is_empty()),
        ("url", snowflake.url.is_some()),
        ("user", snowflake.user.is_some()),
        ("private_key", snowflake.private_key.is_some()),
        ("token", snowflake.token.is_some()),
        ("workload_identity", snowflake.workload_identity.is_some()),
    ];
    let message = "`connection` provides the account and the credentials; remove this key, or remove `connection` and \
                   pass `--connection NAME`";
    keys.into_iter().try_for_each(|(key, is_set)| ValidationError::fail_if(is_set, key, message))
}

fn check_account_keys(snowflake: &Snowflake) -> Result<(), ValidationError> {
    let Snowflake { account, private_key, token, workload_identity, .. } = snowflake;
    let required_keys = [
        ("account", account.is_empty()),
        ("database", snowflake.database.is_unset()),
        ("schema", snowflake.schema.is_unset()),
        ("warehouse", snowflake.warehouse.is_unset()),
    ];
    for (key, is_missing) in required_keys {
        ValidationError::fail_if(is_missing, key, "is required unless `connection` is set")?;
    }
    // A deployment passes `account` to Terraform, which accepts no URL.
    ValidationError::fail_if(
        Account::parse_account(account).is_none() || account.contains('/') || account.contains("snowflakecomputing"),
        "account",
        "must be an account identifier, such as `myorg-myaccount`",
    )?;
    let auth_methods = [private_key.is_some(), token.is_some(), workload_identity.is_some()];
    ValidationError::fail_if(
        auth_methods.iter().filter(|is_set| **is_set).count() > 1,
        "token",
        "set only one of `private_key`, `token` and `workload_identity`",
    )?;
    ValidationError::fail_if(
        private_key.is_some() && snowflake.user.is_none(),
        "private_key",
        "key-pair authentication requires `user`",
    )?;
    let is_insecure = snowflake.url.as_deref().is_some_and(|url| !is_secure_url(url));
    ValidationError::fail_if(is_insecure, "url", "must be an https:// URL")
}
