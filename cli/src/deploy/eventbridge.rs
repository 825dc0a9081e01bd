//! Enables EventBridge notifications on an existing S3 bucket, and preserves its other notifications.
//!
//! Terraform cannot do this, because its resource replaces all of a bucket's notifications.

use serde_json::{Map, Value, json};
use snowchute_core::{Cloud, Result};

use super::program::find_cloud_cli;

const EVENTBRIDGE_KEY: &str = "EventBridgeConfiguration";

pub fn enable_eventbridge(bucket: &str) -> Result<()> {
    let aws = find_cloud_cli(Cloud::Aws)?;
    let mut notifications: Map<String, Value> =
        aws.capture_json(&["s3api", "get-bucket-notification-configuration", "--bucket", bucket, "--output", "json"])?;
    if notifications.contains_key(EVENTBRIDGE_KEY) {
        return Ok(());
    }
    notifications.insert(EVENTBRIDGE_KEY.to_owned(), json!({}));
    aws.capture_output(&[
        "s3api",
        "put-bucket-notification-configuration",
        "--bucket",
        bucket,
        // Validation would send a test event to each existing destination of the bucket.
        "--skip-destination-validation",
        "--notification-configuration",
        &Value::from(notifications).to_string(),
    ])?;
    print_line!("s3://{bucket} now also sends its events to EventBridge.");
    Ok(())
}
