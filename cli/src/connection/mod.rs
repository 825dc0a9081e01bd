//! Named connections, as Snowflake's own CLI and connectors define them in `connections.toml`.
//!
//! This code is part of the CLI, so that the functions link neither it nor a browser launcher.

mod browser;
mod credentials;
mod files;
mod oauth;
mod private_key;
mod project;
mod settings;
mod sso;

pub use project::{apply_connection, apply_default_namespace};
