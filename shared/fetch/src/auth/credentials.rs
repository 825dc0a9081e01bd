//! The headers, query parameters and secrets that authenticate a request.

use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{DateTime, Utc};

use crate::redaction::RedactedSecret;

#[derive(Default)]
pub struct Credentials {
    /// Header names and values, with placeholders instead of secrets.
    pub headers: Vec<(String, String)>,
    /// Query parameter names and values, with placeholders instead of secrets.
    pub query: Vec<(String, String)>,
    /// The secrets that may be sent to the API. This excludes the secrets for the token endpoint.
    pub secrets: Vec<RedactedSecret>,
    pub expires_at: Option<DateTime<Utc>>,
    /// Whether these credentials replaced rejected ones and the server has not accepted them yet.
    is_unverified: AtomicBool,
}

impl Credentials {
    /// `is_renewal` is true if the credentials replace ones that the server rejected.
    pub fn new(is_renewal: bool) -> Self {
        Self { is_unverified: is_renewal.into(), ..Self::default() }
    }

    /// Replaces each placeholder in `text` with its secret, encoded by `escape`.
    pub fn substitute_secrets(&self, text: &str, escape: impl Fn(&str) -> String) -> String {
        let substitute = |text: String, secret: &RedactedSecret| {
            text.replace(&secret.placeholder, &escape(secret.value.expose_secret()))
        };
        self.secrets.iter().fold(text.to_owned(), substitute)
    }

    pub fn is_unverified(&self) -> bool {
        self.is_unverified.load(Ordering::Relaxed)
    }

    pub fn mark_verified(&self) {
        self.is_unverified.store(false, Ordering::Relaxed);
    }

    /// Adds `secret` and returns its placeholder.
    pub fn add_secret(&mut self, secret: RedactedSecret) -> String {
        let placeholder = secret.placeholder.clone();
        self.secrets.push(secret);
        placeholder
    }

    pub fn add_authorization_header(&mut self, scheme: &str, secret: RedactedSecret) {
        let value = format!("{scheme} {}", self.add_secret(secret));
        self.headers.push(("authorization".to_owned(), value));
    }
}
