//! Checks read access to the landing buckets, and write access to the work and extraction buckets.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use snowchute_config::object_keys::format_marker_key;
use snowchute_core::storage::Bucket;
use snowchute_core::{Cloud, Result};

use super::context::{CheckContext, ensure_condition};

const PROBE_CONTENT: &str = "Written by `snowchute doctor`. It can be deleted.";

#[derive(Clone, Copy)]
enum Access {
    List,
    Read,
    Write,
}

/// Checks every bucket, and returns whether the work bucket is usable.
pub async fn check_buckets(context: &CheckContext<'_>) -> Result<bool> {
    let (project, pipelines) = (context.project, context.project.config.pipelines.values());
    for bucket in project.list_landing_buckets() {
        check_read_access(context, bucket).await;
    }
    let extract_locations = pipelines.filter_map(|pipeline| pipeline.get_extract_location());
    let extract_locations: BTreeMap<_, _> =
        extract_locations.map(|location| (location.to_string(), location)).collect();
    // The key has the format of an extraction marker, which no pipeline matches.
    let marker_key = format_marker_key("", &context.run_name);
    for location in extract_locations.values() {
        check_write_access(context, &project.open_bucket(location)?, marker_key.trim_start_matches('/')).await;
    }
    let (work_bucket, key) = (&project.work_bucket, format!("{}probe", context.prefix));
    Ok(check_write_access(context, work_bucket, &key).await && check_create_only(context, work_bucket, &key).await)
}

/// Returns `None` if the listing fails. Otherwise returns the first object's key, unless the bucket is empty.
async fn check_listing(context: &CheckContext<'_>, bucket: &Bucket) -> Option<Option<String>> {
    let first_key = bucket.stream_objects("").try_next().await.map(|object| object.map(|object| object.key));
    let subject = format!("list {}", bucket.get_location());
    context.report_check(subject, first_key.as_ref(), format_access_fix(bucket, Access::List));
    first_key.ok()
}

async fn check_read_access(context: &CheckContext<'_>, bucket: &Bucket) {
    let Some(first_key) = check_listing(context, bucket).await else { return };
    // Without read permission, the request is denied even if the key does not exist.
    let result = bucket.head_object(first_key.as_ref().unwrap_or(&context.run_name)).await;
    if context.report_check(format!("read {}", bucket.get_location()), result, format_access_fix(bucket, Access::Read))
    {
        check_missing_key(context, bucket, &context.run_name).await;
    }
}

/// S3 returns 403 for a missing key unless the caller may list the entire bucket.
async fn check_missing_key(context: &CheckContext<'_>, bucket: &Bucket, key: &str) -> bool {
    let subject = format!("detect that a file is missing from {}", bucket.get_location());
    context.report_check(subject, bucket.head_object(key).await, format_access_fix(bucket, Access::List))
}

async fn check_write_access(context: &CheckContext<'_>, bucket: &Bucket, key: &str) -> bool {
    let can_list = check_listing(context, bucket).await.is_some();
    let round_trip = async {
        bucket.put_object(key, PROBE_CONTENT.into()).await?;
        let content = bucket.get_object(key).await;
        bucket.delete_object(key).await?;
        let is_unchanged = content?.is_some_and(|bytes| bytes == PROBE_CONTENT);
        ensure_condition(is_unchanged, format!("{key} did not read back as it was written"))
    };
    let subject = format!("write, read and delete in {}", bucket.get_location());
    context.report_check(subject, round_trip.await, format_access_fix(bucket, Access::Write))
        && can_list
        && check_missing_key(context, bucket, key).await
}

/// Receipts, manifests and Snowpipe's load log require that only one of two concurrent creates succeeds.
async fn check_create_only(context: &CheckContext<'_>, bucket: &Bucket, key: &str) -> bool {
    let create_twice = async {
        bucket.create_object(key, PROBE_CONTENT.into()).await?;
        let was_replaced = bucket.create_object(key, PROBE_CONTENT.into()).await?;
        ensure_condition(!was_replaced, "a create-only write replaced an object")
    };
    let subject = format!("write create-only in {}", bucket.get_location());
    let fix = "use a store that supports conditional writes, and leave AWS_CONDITIONAL_PUT unset";
    let has_passed = context.report_check(subject, create_twice.await, fix);
    context.delete_prefix(&context.prefix).await;
    has_passed
}

fn format_access_fix(bucket: &Bucket, access: Access) -> String {
    let permission = match (bucket.get_location().get_cloud(), access) {
        (Some(Cloud::Aws), Access::List) => "s3:ListBucket, for the entire bucket,",
        (Some(Cloud::Aws), Access::Read) => "s3:GetObject",
        (Some(Cloud::Aws), Access::Write) => "s3:GetObject, s3:PutObject, s3:DeleteObject and s3:AbortMultipartUpload",
        (Some(Cloud::Gcp), Access::List) => "roles/storage.legacyBucketReader",
        (Some(Cloud::Gcp), Access::Read) => "roles/storage.objectViewer",
        (Some(Cloud::Gcp), Access::Write) => "roles/storage.objectUser",
        (Some(Cloud::Azure), Access::List | Access::Read) => "Storage Blob Data Reader",
        (Some(Cloud::Azure), Access::Write) => "Storage Blob Data Contributor",
        (None, Access::List | Access::Read) => "read permission",
        (None, Access::Write) => "write permission",
    };
    let login_step = match bucket.get_location().get_cloud() {
        Some(Cloud::Aws) => "log in (`aws sso login`), ",
        Some(Cloud::Gcp) => "log in (`gcloud auth application-default login`), ",
        Some(Cloud::Azure) => "log in (`az login`), ",
        None => "",
    };
    format!("{login_step}check that {} exists, and grant {permission} on it", bucket.get_location())
}
