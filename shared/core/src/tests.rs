//! Tests of storage and attempts against a temporary directory.

use std::io::{self, Write};

use chrono::DateTime;
use snowchute_config::Location;
use tempfile::TempDir;

use crate::attempt::{AttemptOutcome, AttemptRunner};
use crate::receipts::{Receipt, ReceiptState};
use crate::storage::{BlockingUploader, Bucket, CloudSettings};
use crate::{Clock, Deadline, Error, ReceiptStore};

fn create_bucket() -> (TempDir, Bucket) {
    let directory = tempfile::tempdir().unwrap();
    let settings = CloudSettings::new([], None, &Clock::new_manual(DateTime::UNIX_EPOCH));
    let bucket = Bucket::from_location(&Location::Directory(directory.path().to_owned()), &settings).unwrap();
    (directory, bucket)
}

fn count_files(directory: &TempDir) -> usize {
    walkdir::WalkDir::new(directory).into_iter().filter(|entry| entry.as_ref().unwrap().file_type().is_file()).count()
}

#[tokio::test]
async fn creates_object_once_and_leaves_no_temporary_file() {
    let (directory, bucket) = create_bucket();
    assert!(bucket.create_object("a/b.txt", "first".into()).await.unwrap());
    assert!(!bucket.create_object("a/b.txt", "second".into()).await.unwrap());
    assert_eq!(bucket.get_object("a/b.txt").await.unwrap().unwrap(), "first");
    assert_eq!(count_files(&directory), 1);
    assert_eq!(bucket.head_object("a/b.txt").await.unwrap().unwrap().observed_at, DateTime::UNIX_EPOCH);
}

#[tokio::test]
async fn writes_object_with_default_file_permissions() {
    let (directory, bucket) = create_bucket();
    bucket.put_object("object", "content".into()).await.unwrap();
    std::fs::write(directory.path().join("file"), "content").unwrap();
    let get_permissions = |name| directory.path().join(name).metadata().unwrap().permissions();
    assert_eq!(get_permissions("object"), get_permissions("file"));
}

#[tokio::test]
async fn reports_later_format_before_parsing_other_fields() {
    let (_directory, bucket) = create_bucket();
    bucket.put_json("state.json", &serde_json::json!({ "format": 3 })).await.unwrap();
    let error = bucket.get_versioned_json::<Vec<u8>>("state.json", 2).await.unwrap_err();
    assert!(error.to_string().contains("has format 3"), "{error}");
}

#[tokio::test]
async fn publishes_only_finished_blocking_uploads() {
    let (_directory, bucket) = create_bucket();
    let uploader = BlockingUploader::new(&bucket, 1);
    let write_objects = move || {
        let [mut finished, mut dropped] = ["finished", "dropped"].map(|key| uploader.start_upload(key));
        finished.write_all(&vec![1; 200_000]).unwrap();
        dropped.write_all(&vec![2; 200_000]).unwrap();
        assert_eq!(finished.get_size(), 200_000);
        finished.finish_upload().unwrap();
        uploader.wait_for_uploads().unwrap();
    };
    tokio::task::spawn_blocking(write_objects).await.unwrap();
    let objects = bucket.list_objects("").await.unwrap();
    assert_eq!(
        objects.iter().map(|object| (object.key.as_str(), object.size)).collect::<Vec<_>>(),
        [("finished", 200_000)]
    );
}

#[tokio::test]
async fn records_failure_until_an_attempt_succeeds() {
    let (_directory, bucket) = create_bucket();
    bucket.put_object("a.csv", "id\n".into()).await.unwrap();
    let (receipts, deadline) = (&ReceiptStore::new(&bucket, "orders".to_owned()), &Deadline::default());
    let runner = AttemptRunner { pipeline: "orders", receipts, fingerprint: "fingerprint", deadline };
    let run_attempt = async |result| {
        let outcome = runner.process_object(&bucket, "a.csv", |_| std::future::ready(result)).await;
        let history = receipts.list_source_receipts("a.csv").await.unwrap();
        (outcome, history.0.into_iter().map(|receipt| receipt.state).collect::<Vec<_>>())
    };

    let error = Error::from_source("cannot commit", io::Error::from(io::ErrorKind::TimedOut));
    assert_eq!(run_attempt(Err(error.clone())).await.1, [ReceiptState::Failed]);
    let done = AttemptOutcome::Done(Receipt::from_source_name("a.csv"));
    assert_eq!(run_attempt(Ok(done)).await.1, [ReceiptState::Loaded]);
    assert!(matches!(run_attempt(Err(error)).await.0, Ok(AttemptOutcome::AlreadyFinal(ReceiptState::Loaded))));
}
