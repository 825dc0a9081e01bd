//! Decodes Cloud Storage events, delivered through Pub/Sub or Eventarc.

use serde_json::Value;

use super::encoding::{parse_base64_json, parse_json};
use super::event::{DecodedEvent, decode_object_fields};

const FINALIZED: &str = "google.cloud.storage.object.v1.finalized";
const PUBLISHED: &str = "google.cloud.pubsub.topic.v1.messagePublished";

/// `ce_type` is the `ce-type` header of a CloudEvent in binary mode, where `body` contains only the event's data.
pub fn decode_request(ce_type: Option<&str>, body: &[u8]) -> serde_json::Result<Vec<DecodedEvent>> {
    Ok(match ce_type {
        Some(kind @ (FINALIZED | PUBLISHED)) => vec![decode_cloud_event(kind, &parse_json(body)?)],
        Some(kind) => vec![DecodedEvent::from_ignored_type(kind)],
        None => match parse_json(body)? {
            Value::Array(batch) => batch.iter().map(decode_event).collect(),
            single => vec![decode_event(&single)],
        },
    })
}

fn decode_event(event: &Value) -> DecodedEvent {
    match event["type"].as_str() {
        Some(kind) => {
            let encoded = event["data_base64"].as_str().and_then(parse_base64_json);
            decode_cloud_event(kind, encoded.as_ref().unwrap_or(&event["data"]))
        }
        None if event["message"].is_object() => decode_pubsub_message(&event["message"]),
        None => decode_object_metadata(event),
    }
}

fn decode_cloud_event(kind: &str, data: &Value) -> DecodedEvent {
    match kind {
        FINALIZED => decode_object_fields(&data["bucket"], &data["name"]),
        PUBLISHED => decode_pubsub_message(&data["message"]),
        _ => DecodedEvent::from_ignored_type(kind),
    }
}

fn decode_pubsub_message(message: &Value) -> DecodedEvent {
    let attributes = &message["attributes"];
    match attributes["eventType"].as_str() {
        Some("OBJECT_FINALIZE") => decode_object_fields(&attributes["bucketId"], &attributes["objectId"]),
        Some(kind) => DecodedEvent::from_ignored_type(kind),
        None => decode_object_metadata(&message["data"].as_str().and_then(parse_base64_json).unwrap_or_default()),
    }
}

/// Decodes a notification's payload, which a subscription unwrapped or a publisher forwarded without attributes.
fn decode_object_metadata(object: &Value) -> DecodedEvent {
    match object["kind"] == "storage#object" {
        true => decode_object_fields(&object["bucket"], &object["name"]),
        false => DecodedEvent::new_unrelated(),
    }
}
