//! The shared configuration of every HTTP client.

use std::time::Duration;

const USER_AGENT: &str = concat!("snowchute/", env!("CARGO_PKG_VERSION"));

/// Returns a client builder with the project's TLS provider, user agent and connection timeout.
pub fn create_client_builder() -> reqwest::ClientBuilder {
    install_tls();
    reqwest::Client::builder().user_agent(USER_AGENT).connect_timeout(Duration::from_secs(15))
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but cross-compiles for the oldest glibc that we target"
)]
pub(crate) fn install_tls() {
    // This fails only if a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
