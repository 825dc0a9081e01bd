//! The cloud-independent input of a function, and the trait that handles it.

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use snowchute_core::{Deadline, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// An object may have been created. It can be in any bucket, and need not exist.
    Object { bucket: String, key: String },
    /// The timer of `pipeline`, or the sweep timer if it is `None`. `time` is the slot, if the platform provides one.
    Timer { pipeline: Option<String>, time: Option<DateTime<Utc>> },
}

#[async_trait]
pub trait Handler: Send + Sync + 'static {
    /// Handles one trigger. `Ok`, `Error::Refused` and `Error::SourceChanged` acknowledge it; any other error requests
    /// redelivery.
    ///
    /// Triggers may be duplicated and run concurrently. The host never drops this future, so it must return soon after
    /// `deadline` expires.
    async fn handle_trigger(&self, trigger: Trigger, deadline: &Deadline) -> Result<()>;

    /// For the smoke test, authenticates to the warehouse if the handler uses one. It must not write to a table.
    async fn verify_connection(&self, _deadline: &Deadline) -> Result<()> {
        Ok(())
    }
}
