//! The trait that each secret store implements.

use async_trait::async_trait;
use chrono::TimeDelta;
use snowchute_core::Secret;

use crate::cloud::CloudError;

/// The methods may be called concurrently. No error includes the value of a secret.
#[async_trait]
pub trait SecretStore: Send + Sync {
    /// Describes where the secret `name` is stored, for messages.
    fn describe_location(&self, name: &str) -> String;

    /// Returns how long a value may be cached.
    fn get_cache_ttl(&self) -> TimeDelta {
        TimeDelta::minutes(1)
    }

    /// Returns the latest value, or [`CloudError::NotFound`] if the store reports that there is none.
    async fn read_secret(&self, name: &str) -> Result<String, CloudError>;

    /// Stores `value` as the latest value. If writes are concurrent, the last one wins.
    async fn write_secret(&self, name: &str, value: &Secret) -> Result<(), CloudError>;
}

/// Returns the string at the JSON `pointer` in `response`.
pub fn get_json_string(response: &str, pointer: &str) -> Result<String, CloudError> {
    let response: serde_json::Value = serde_json::from_str(response).unwrap_or_default();
    response
        .pointer(pointer)
        .and_then(|text| text.as_str())
        .map(str::to_owned)
        .ok_or_else(CloudError::new_unexpected_response)
}
