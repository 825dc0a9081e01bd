//! The error for a valid config that cannot be deployed.

use std::fmt::Display;

use snowchute_core::Error;

/// Returns an error that names the dotted `config_key` and the `reason` why its value cannot be deployed.
pub fn build_config_error(config_key: &str, reason: impl Display) -> Error {
    Error::Config(format!("{config_key}: {reason}"))
}
