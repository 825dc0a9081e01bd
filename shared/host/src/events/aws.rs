//! Decodes timers and S3 events, delivered directly or through SQS, SNS and EventBridge.

use serde_json::Value;

use super::encoding::{decode_percent_key, parse_json};
use super::event::{DecodedEvent, build_key_candidates};

#[derive(Debug, PartialEq, Eq)]
pub enum Invocation {
    /// Events that succeed or fail together.
    Direct(Vec<DecodedEvent>),
    /// SQS messages with their IDs. Each succeeds or fails independently.
    Queue(Vec<(String, Vec<DecodedEvent>)>),
}

pub fn decode_invocation(payload: &Value) -> Invocation {
    match payload["Records"].as_array() {
        Some(records) if payload["Records"][0]["eventSource"] == "aws:sqs" => {
            let get_message_id = |record: &Value| record["messageId"].as_str().unwrap_or_default().to_owned();
            Invocation::Queue(
                records.iter().map(|record| (get_message_id(record), decode_nested_event(&record["body"]))).collect(),
            )
        }
        _ => Invocation::Direct(decode_event(payload)),
    }
}

/// Decodes the JSON event that SQS or SNS embeds in a string.
fn decode_nested_event(text: &Value) -> Vec<DecodedEvent> {
    decode_event(&text.as_str().and_then(|text| parse_json(text.as_bytes()).ok()).unwrap_or_default())
}

fn decode_event(event: &Value) -> Vec<DecodedEvent> {
    if let Some(records) = event["Records"].as_array() {
        records.iter().flat_map(decode_record).collect()
    } else if let Some(kind) = event["detail-type"].as_str() {
        decode_eventbridge_event(kind, event)
    } else if event["Type"] == "Notification" {
        decode_nested_event(&event["Message"])
    } else if event["timer"].is_object() {
        vec![DecodedEvent::from_timer(event["timer"]["pipeline"].as_str(), event["timer"]["time"].as_str())]
    } else {
        // S3's test event has its type in `Event`.
        vec![event["Event"].as_str().map_or_else(DecodedEvent::new_unrelated, DecodedEvent::from_ignored_type)]
    }
}

fn decode_record(record: &Value) -> Vec<DecodedEvent> {
    if record["Sns"].is_object() {
        return decode_nested_event(&record["Sns"]["Message"]);
    }
    vec![match (record["eventName"].as_str(), get_bucket_and_key(&record["s3"])) {
        (Some(kind), Some((bucket, key))) if kind.starts_with("ObjectCreated:") => {
            DecodedEvent::from_object(bucket, &decode_form_key(key))
        }
        (Some(kind), _) => DecodedEvent::from_ignored_type(kind),
        (None, _) => DecodedEvent::new_unrelated(),
    }]
}

fn decode_eventbridge_event(kind: &str, event: &Value) -> Vec<DecodedEvent> {
    match (kind, get_bucket_and_key(&event["detail"])) {
        ("Object Created", Some((bucket, key))) => build_key_candidates(bucket, key, &decode_form_key(key)),
        ("Scheduled Event", _) => vec![DecodedEvent::from_timer(None, event["time"].as_str())],
        _ => vec![DecodedEvent::from_ignored_type(kind)],
    }
}

fn get_bucket_and_key(detail: &Value) -> Option<(&str, &str)> {
    detail["bucket"]["name"].as_str().zip(detail["object"]["key"].as_str())
}

fn decode_form_key(key: &str) -> String {
    decode_percent_key(&key.replace('+', " ")).unwrap_or_else(|| key.to_owned())
}
