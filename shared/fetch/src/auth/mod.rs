//! Reads credentials from the secret store, and obtains OAuth2 tokens.

pub mod authenticator;
pub mod credentials;
pub mod inline_secrets;
pub mod oauth;
pub mod secret_reader;
pub mod token_provider;
pub mod token_store;
