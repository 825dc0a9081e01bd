//! The cloud-independent form of an event.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use crate::trigger::Trigger;

const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::seconds(30);

/// One event in a message.
#[derive(Debug, PartialEq, Eq)]
pub enum DecodedEvent {
    Trigger(Trigger),
    /// A description for the log. It never quotes the message body, which may contain unrelated private data.
    Ignored(String),
}

impl DecodedEvent {
    pub fn from_object(bucket: &str, key: &str) -> Self {
        match key.ends_with('/') {
            true => Self::Ignored(format!("the directory {bucket}/{key}")),
            false => Self::Trigger(Trigger::Object { bucket: bucket.to_owned(), key: key.to_owned() }),
        }
    }

    pub fn from_timer(pipeline: Option<&str>, time: Option<&str>) -> Self {
        let time = time.and_then(|text| {
            let log_invalid_time = |_: &_| {
                tracing::warn!(
                    event = "timer_unreadable",
                    pipeline,
                    "`{text}` is not an RFC 3339 time; using the current time"
                );
            };
            text.parse().inspect_err(log_invalid_time).ok()
        });
        Self::Trigger(Trigger::Timer { pipeline: pipeline.map(str::to_owned), time })
    }

    pub fn from_ignored_type(kind: &str) -> Self {
        Self::Ignored(format!("an event of type {kind}"))
    }

    pub fn new_unrelated() -> Self {
        Self::Ignored("a message that is not about a new object".to_owned())
    }
}

/// Returns whether `time` is later than `now` by more than clock skew. A manual run sends its next scheduled time.
pub fn is_future_time(time: &str, now: DateTime<Utc>) -> bool {
    time.parse().is_ok_and(|time: DateTime<Utc>| time > now + MAX_CLOCK_SKEW)
}

/// Returns an object event, or an ignored event unless both `bucket` and `key` are strings.
pub fn decode_object_fields(bucket: &Value, key: &Value) -> DecodedEvent {
    bucket
        .as_str()
        .zip(key.as_str())
        .map_or_else(DecodedEvent::new_unrelated, |(bucket, key)| DecodedEvent::from_object(bucket, key))
}

/// Returns an event for both forms of a key, for clouds that do not document whether they escape keys. The handler
/// ignores the form that names no object.
pub fn build_key_candidates(bucket: &str, literal: &str, decoded: &str) -> Vec<DecodedEvent> {
    let keys = [literal].into_iter().chain((decoded != literal).then_some(decoded));
    keys.map(|key| DecodedEvent::from_object(bucket, key)).collect()
}
