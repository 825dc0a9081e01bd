//! The errors of parsing and validation.

use std::io;
use std::path::PathBuf;

use crate::suggestion::format_suggestion;

/// The config file or a command-line option is unreadable or invalid. Retrying cannot succeed.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    /// The message names the config key and, for a file, its line.
    #[error("{0}")]
    Invalid(String),
}

/// An error message and the dotted path of the config key that it applies to.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {message}")]
pub struct ValidationError {
    pub path: String,
    pub message: String,
}

impl ValidationError {
    /// Returns an error at `path` if `is_invalid` is true.
    pub fn fail_if(is_invalid: bool, path: &str, message: impl Into<String>) -> Result<(), Self> {
        if is_invalid { Err(Self { path: path.to_owned(), message: message.into() }) } else { Ok(()) }
    }

    /// Returns an error at `path` unless the placeholder `name` is in `allowed_names`.
    pub fn check_placeholder(name: &str, allowed_names: &[&str], path: &str) -> Result<(), Self> {
        let message = format!("`{{{name}}}` is an unknown placeholder; expected one of {}", allowed_names.join(", "));
        Self::fail_if(!allowed_names.contains(&name), path, message)
    }

    /// Prepends the name of the enclosing `table` to the path.
    pub fn prefix_path(self, table: &str) -> Self {
        Self { path: format!("{table}.{}", self.path), ..self }
    }
}

/// Replaces serde's list of all expected fields with the most similar one.
pub fn rewrite_serde_message(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(key) if message.starts_with("unknown field") => {
            format!("unknown key `{key}`{}", format_suggestion(key, quoted))
        }
        _ => message.to_owned(),
    }
}
