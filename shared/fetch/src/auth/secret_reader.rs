//! Reads secrets from the secret store, and registers each one for redaction.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use snowchute_config::{SecretName, StringOrSecret};
use snowchute_core::{Result, Secret, Secrets};

use crate::redaction::{RedactedSecret, Redactor};

/// Clones share one redactor.
#[derive(Clone)]
pub struct SecretReader {
    pub store: Arc<dyn Secrets>,
    redactor: Arc<Mutex<Redactor>>,
}

impl SecretReader {
    pub fn new(store: Arc<dyn Secrets>) -> Self {
        Self { store, redactor: Arc::default() }
    }

    pub fn get_redactor(&self) -> Redactor {
        self.redactor.lock().clone()
    }

    pub fn register_secret(&self, secret: RedactedSecret) -> RedactedSecret {
        self.redactor.lock().add_secret(&secret);
        secret
    }

    pub async fn read_secret(&self, name: &SecretName, bypass_cache: bool) -> Result<RedactedSecret> {
        Ok(self.register_secret(self.read_from_store(name, bypass_cache).await?))
    }

    /// Returns a literal or reads a secret. `is_credential` is false for a user name or client id, which may occur in
    /// the data and is therefore redacted only from messages.
    pub async fn read_text_or_secret(
        &self,
        source: &StringOrSecret,
        bypass_cache: bool,
        is_credential: bool,
    ) -> Result<Secret> {
        match source {
            StringOrSecret::Text(text) => Ok(Secret::new(text)),
            StringOrSecret::Secret(name) => {
                let secret = self.read_from_store(name, bypass_cache).await?;
                Ok(self.register_secret(RedactedSecret { is_for_messages_only: !is_credential, ..secret }).value)
            }
        }
    }

    async fn read_from_store(&self, name: &SecretName, bypass_cache: bool) -> Result<RedactedSecret> {
        let name = &name.secret;
        let value =
            if bypass_cache { self.store.refresh_secret(name).await? } else { self.store.get_secret(name).await? };
        Ok(RedactedSecret::new(name, value))
    }

    /// Returns the Base64 value that follows `Basic` in the `Authorization` header, registered for redaction.
    pub fn encode_basic_auth(&self, user: &str, password: &str) -> RedactedSecret {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.register_secret(RedactedSecret::new("basic-auth", Secret::new(encoded)))
    }
}
