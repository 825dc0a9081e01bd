//! Resolves secrets from a secret store, or from environment variables of the same name.

mod aws;
mod azure;
mod files;
mod google;
mod resolver;
mod store;
#[cfg(test)]
mod tests;

pub use resolver::{PERSONAL_TOKEN_VARIABLE, SecretResolver, write_secret};
