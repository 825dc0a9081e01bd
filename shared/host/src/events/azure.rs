//! Decodes timers and Blob Storage events from the envelope that the Functions host sends to a custom handler.

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::encoding::{decode_percent_key, parse_base64_json, parse_json};
use super::event::{DecodedEvent, build_key_candidates, is_future_time};

/// ADLS and SFTP send an event from these APIs when a file is opened, and another event when it is complete.
const UNFINISHED_UPLOAD_APIS: [&str; 2] = ["CreateFile", "SftpCreate"];

pub fn decode_invocation(function: &str, body: &[u8], now: DateTime<Utc>) -> serde_json::Result<Vec<DecodedEvent>> {
    let invocation = parse_json(body)?;
    let bindings: Vec<Value> = match invocation["Data"].as_object() {
        Some(bindings) => bindings.values().cloned().map(unwrap_binding).collect(),
        None => vec![invocation],
    };
    let slot = bindings.iter().find_map(|binding| get_timer_slot(binding, now));
    let build_timer = |pipeline| vec![DecodedEvent::from_timer(pipeline, slot)];
    Ok(match function.split_once('-') {
        None if function == "timer" => build_timer(None),
        Some(("timer", pipeline)) => build_timer(Some(pipeline)),
        _ => bindings.iter().flat_map(decode_message).collect(),
    })
}

/// Unwraps a queue message, which the host JSON-encodes twice and Event Grid may have base64-encoded first.
fn unwrap_binding(binding: Value) -> Value {
    let unwrap_json = |value: Value| value.as_str().and_then(|text| parse_json(text.as_bytes()).ok()).unwrap_or(value);
    let message = unwrap_json(unwrap_json(binding));
    message.as_str().and_then(parse_base64_json).unwrap_or(message)
}

/// Returns `ScheduleStatus.Next`, the slot that is firing. In a manual run it is absent or in the future.
fn get_timer_slot(timer: &Value, now: DateTime<Utc>) -> Option<&str> {
    timer["ScheduleStatus"]["Next"].as_str().filter(|time| !is_future_time(time, now))
}

fn decode_message(message: &Value) -> Vec<DecodedEvent> {
    match message {
        Value::Array(batch) => batch.iter().flat_map(decode_event).collect(),
        single => decode_event(single),
    }
}

fn decode_event(event: &Value) -> Vec<DecodedEvent> {
    // `eventType` belongs to the Event Grid schema, and `type` to CloudEvents.
    match event["eventType"].as_str().or(event["type"].as_str()) {
        Some("Microsoft.Storage.BlobCreated" | "Microsoft.Storage.BlobRenamed") => decode_blob_event(event),
        Some(kind) => vec![DecodedEvent::from_ignored_type(kind)],
        None => vec![DecodedEvent::new_unrelated()],
    }
}

/// Reads the blob name from `subject`, which has the new name after a rename. The event's URL leaves `#` unescaped.
fn decode_blob_event(event: &Value) -> Vec<DecodedEvent> {
    let path = event["subject"].as_str().and_then(|subject| subject.strip_prefix("/blobServices/default/containers/"));
    let Some((container, name)) = path.and_then(|path| path.split_once("/blobs/")) else {
        return vec![DecodedEvent::new_unrelated()];
    };
    if UNFINISHED_UPLOAD_APIS.iter().any(|api| event["data"]["api"] == *api) {
        return vec![DecodedEvent::Ignored(format!("the unfinished upload of {container}/{name}"))];
    }
    build_key_candidates(container, name, decode_percent_key(name).as_deref().unwrap_or(name))
}
