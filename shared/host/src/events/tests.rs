//! The payloads follow each cloud's documented schema, reduced to the fields that distinguish events.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use super::aws::Invocation;
use super::{DecodedEvent, aws, azure, google};
use crate::trigger::Trigger;

const FINALIZED: &str = "google.cloud.storage.object.v1.finalized";
const PUBLISHED: &str = "google.cloud.pubsub.topic.v1.messagePublished";
const BLOB_CREATED: &str = "Microsoft.Storage.BlobCreated";
const SPECIAL_CHARS_KEY: &str = "in/a b+c%20#東京.csv";

fn get_test_time() -> DateTime<Utc> {
    "2024-03-21T06:00:00Z".parse().unwrap()
}

fn build_object_events(keys: &[&str]) -> Vec<DecodedEvent> {
    let object = |key: &&str| Trigger::Object { bucket: "landing".to_owned(), key: (*key).to_owned() };
    keys.iter().map(object).map(DecodedEvent::Trigger).collect()
}

fn build_timer_events(pipeline: Option<&str>, time: Option<&str>) -> Vec<DecodedEvent> {
    let (pipeline, time) = (pipeline.map(str::to_owned), time.map(|time| time.parse().unwrap()));
    vec![DecodedEvent::Trigger(Trigger::Timer { pipeline, time })]
}

#[track_caller]
fn assert_ignored(events: &[DecodedEvent], expected: &str) {
    assert!(matches!(events, [DecodedEvent::Ignored(description)] if description.contains(expected)), "{events:?}");
}

fn encode_base64(value: &Value) -> String {
    BASE64_STANDARD.encode(value.to_string())
}

fn decode_google_event(ce_type: Option<&str>, body: &Value) -> Vec<DecodedEvent> {
    google::decode_request(ce_type, body.to_string().as_bytes()).unwrap()
}

fn build_push_message(kind: &str, key: &str) -> Value {
    let attributes = json!({ "eventType": kind, "bucketId": "landing", "objectId": key });
    json!({ "message": { "attributes": attributes, "messageId": "1", "message_id": "1" } })
}

#[test]
fn reads_google_keys_literally_in_every_envelope() {
    let metadata = json!({ "kind": "storage#object", "bucket": "landing", "name": SPECIAL_CHARS_KEY, "size": 7 });
    let push = build_push_message("OBJECT_FINALIZE", SPECIAL_CHARS_KEY);
    for (ce_type, body) in [
        (None, &push),
        (Some(PUBLISHED), &push),
        (None, &json!({ "type": PUBLISHED, "data": push })),
        (Some(FINALIZED), &metadata),
        (None, &json!({ "type": FINALIZED, "data": metadata })),
        (None, &json!([{ "type": FINALIZED, "data_base64": encode_base64(&metadata) }])),
        (None, &json!({ "message": { "data": encode_base64(&metadata) } })),
        (None, &metadata),
    ] {
        assert_eq!(decode_google_event(ce_type, body), build_object_events(&[SPECIAL_CHARS_KEY]), "{body}");
    }
}

#[test]
fn ignores_google_deletes_directories_and_unrelated_messages() {
    let deleted = "google.cloud.storage.object.v1.deleted";
    let metadata = json!({ "kind": "storage#object", "bucket": "landing", "name": "a.csv" });
    assert_ignored(&decode_google_event(Some(deleted), &metadata), deleted);
    assert_ignored(&decode_google_event(None, &json!({ "type": deleted, "data": metadata })), deleted);
    assert_ignored(&decode_google_event(None, &build_push_message("OBJECT_DELETE", "a.csv")), "OBJECT_DELETE");
    assert_ignored(&decode_google_event(None, &build_push_message("OBJECT_FINALIZE", "in/")), "directory");
    assert_ignored(&decode_google_event(None, &json!({ "message": { "data": "aGVsbG8=" } })), "not about");
    assert_ignored(&google::decode_request(Some("com.example.note"), b"plain text").unwrap(), "com.example.note");
}

#[test]
fn requires_json_body_with_optional_byte_order_mark() {
    let body_with_bom = format!("\u{feff}{}", build_push_message("OBJECT_FINALIZE", "a.csv"));
    assert_eq!(google::decode_request(None, body_with_bom.as_bytes()).unwrap(), build_object_events(&["a.csv"]));
    assert!(google::decode_request(None, b"{").is_err());
    assert!(azure::decode_invocation("events", b"", get_test_time()).is_err());
}

fn decode_azure_event(function: &str, binding: Value) -> Vec<DecodedEvent> {
    let invocation = json!({ "Data": { "anyName": binding }, "Metadata": {} });
    azure::decode_invocation(function, invocation.to_string().as_bytes(), get_test_time()).unwrap()
}

fn build_blob_event(kind: &str, api: &str, name: &str) -> Value {
    let subject = format!("/blobServices/default/containers/landing/blobs/{name}");
    json!({ "eventType": kind, "subject": subject, "data": { "api": api } })
}

#[test]
fn decodes_azure_events_in_every_encoding() {
    let event = build_blob_event(BLOB_CREATED, "PutBlob", "blobs/a+b#.csv");
    let cloud_event = json!({ "type": BLOB_CREATED, "subject": event["subject"] });
    let encode_twice = |text: String| json!(json!(text).to_string());
    for binding in [
        event.clone(),
        json!([event]),
        json!([cloud_event]),
        json!(event.to_string()),
        encode_twice(event.to_string()),
        encode_twice(encode_base64(&event)),
        encode_twice(encode_base64(&json!([cloud_event]))),
    ] {
        assert_eq!(
            decode_azure_event("events", binding.clone()),
            build_object_events(&["blobs/a+b#.csv"]),
            "{binding}"
        );
    }
}

#[test]
fn returns_literal_and_decoded_azure_names() {
    let decode_name = |name| decode_azure_event("events", build_blob_event(BLOB_CREATED, "PutBlob", name));
    assert_eq!(decode_name("a%20b+c.csv"), build_object_events(&["a%20b+c.csv", "a b+c.csv"]));
    assert_eq!(decode_name("100%ff.csv"), build_object_events(&["100%ff.csv"]));
}

#[test]
fn accepts_only_complete_or_renamed_azure_uploads() {
    let event = |kind, api| decode_azure_event("events", build_blob_event(kind, api, "a.csv"));
    assert_ignored(&event(BLOB_CREATED, "CreateFile"), "unfinished");
    assert_ignored(&event(BLOB_CREATED, "SftpCreate"), "unfinished");
    assert_eq!(event(BLOB_CREATED, "FlushWithClose"), build_object_events(&["a.csv"]));
    assert_eq!(event(BLOB_CREATED, "SftpCommit"), build_object_events(&["a.csv"]));
    assert_eq!(event("Microsoft.Storage.BlobRenamed", "SftpRename"), build_object_events(&["a.csv"]));
    assert_ignored(&event("Microsoft.Storage.BlobDeleted", "DeleteBlob"), "BlobDeleted");
    assert_ignored(&decode_azure_event("events", json!("\"hello\"")), "not about");
}

#[test]
fn omits_future_azure_timer_slot() {
    let status = |next: &str| json!({ "ScheduleStatus": { "Next": next } });
    let due = decode_azure_event("timer-fx_rates", status("2024-03-21T07:00:00+01:00"));
    assert_eq!(due, build_timer_events(Some("fx_rates"), Some("2024-03-21T06:00:00Z")));
    let tomorrow = (get_test_time() + TimeDelta::days(1)).to_rfc3339();
    for manual in [status(&tomorrow), json!({ "ScheduleStatus": null }), json!(""), Value::Null] {
        assert_eq!(decode_azure_event("timer", manual), build_timer_events(None, None));
    }
}

fn decode_aws_event(payload: &Value) -> Vec<DecodedEvent> {
    match aws::decode_invocation(payload) {
        Invocation::Direct(events) => events,
        queue => panic!("{queue:?}"),
    }
}

fn build_s3_event(kind: &str, key: &str) -> Value {
    let location = json!({ "bucket": { "name": "landing" }, "object": { "key": key } });
    json!({ "Records": [{ "eventSource": "aws:s3", "eventName": kind, "s3": location }] })
}

fn build_eventbridge_event(kind: &str, key: &str) -> Value {
    json!({ "detail-type": kind, "detail": { "bucket": { "name": "landing" }, "object": { "key": key } } })
}

#[test]
fn decodes_s3_keys_once() {
    let created = |key| decode_aws_event(&build_s3_event("ObjectCreated:CompleteMultipartUpload", key));
    assert_eq!(created("date%3D2024/a+b%2Bc.csv"), build_object_events(&["date=2024/a b+c.csv"]));
    assert_eq!(created("in/a+b%2Bc%2520%23%E6%9D%B1%E4%BA%AC.csv"), build_object_events(&[SPECIAL_CHARS_KEY]));
}

#[test]
fn returns_literal_and_decoded_eventbridge_keys() {
    assert_eq!(
        decode_aws_event(&build_eventbridge_event("Object Created", "a+b.csv")),
        build_object_events(&["a+b.csv", "a b.csv"])
    );
    assert_eq!(
        decode_aws_event(&build_eventbridge_event("Object Created", "a b.csv")),
        build_object_events(&["a b.csv"])
    );
}

#[test]
fn ignores_aws_deletes_and_test_events() {
    assert_ignored(&decode_aws_event(&build_s3_event("ObjectRemoved:Delete", "a.csv")), "ObjectRemoved");
    assert_ignored(&decode_aws_event(&build_eventbridge_event("Object Deleted", "a.csv")), "Object Deleted");
    assert_ignored(&decode_aws_event(&json!({ "Service": "Amazon S3", "Event": "s3:TestEvent" })), "s3:TestEvent");
    assert_ignored(&decode_aws_event(&Value::Null), "not about");
}

#[test]
fn decodes_direct_sns_invocation() {
    let message = build_s3_event("ObjectCreated:Put", "a.csv").to_string();
    assert_eq!(
        decode_aws_event(&json!({ "Records": [{ "Sns": { "Message": message } }] })),
        build_object_events(&["a.csv"])
    );
}

#[test]
fn keeps_id_of_each_sqs_message() {
    let bodies = [
        ("s3", build_s3_event("ObjectCreated:Put", "a.csv").to_string()),
        (
            "sns",
            json!({ "Type": "Notification", "Message": build_s3_event("ObjectCreated:Copy", "b.csv").to_string() })
                .to_string(),
        ),
        ("eventbridge", build_eventbridge_event("Object Created", "c.csv").to_string()),
        ("unrelated", "hello".to_owned()),
    ];
    let records = bodies.map(|(id, body)| json!({ "eventSource": "aws:sqs", "messageId": id, "body": body }));
    let expected = [
        ("s3", build_object_events(&["a.csv"])),
        ("sns", build_object_events(&["b.csv"])),
        ("eventbridge", build_object_events(&["c.csv"])),
        ("unrelated", vec![DecodedEvent::new_unrelated()]),
    ];
    let expected = expected.map(|(id, events)| (id.to_owned(), events));
    assert_eq!(aws::decode_invocation(&json!({ "Records": records })), Invocation::Queue(expected.into()));
}

#[test]
fn accepts_lambda_timer_without_pipeline_or_time() {
    let time = "2024-03-21T06:00:00Z";
    assert_eq!(
        decode_aws_event(&json!({ "timer": { "pipeline": "rates", "time": time } })),
        build_timer_events(Some("rates"), Some(time))
    );
    assert_eq!(decode_aws_event(&json!({ "timer": {} })), build_timer_events(None, None));
    assert_eq!(
        decode_aws_event(&json!({ "timer": { "time": "<aws.scheduler.scheduled-time>" } })),
        build_timer_events(None, None)
    );
    assert_eq!(
        decode_aws_event(&json!({ "detail-type": "Scheduled Event", "time": time })),
        build_timer_events(None, Some(time))
    );
}
