//! Posts each alert once, and retries those that the webhook did not accept.
//!
//! Before posting an alert, a process creates the object `alerts/v1/posted/ID` in the work bucket, which only one process
//! can do. If the post fails, it stores the alert as `alerts/v1/outbox/ID` and deletes the first object.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use snowchute_config::SecretName;
use snowchute_core::http::create_client_builder;
use snowchute_core::{Deadline, Error, Project, Result};
use tokio::time::{Instant, timeout};

use super::alert::Alert;
use super::queue::AlertQueue;

const POSTED_PREFIX: &str = "alerts/v1/posted/";
const OUTBOX_PREFIX: &str = "alerts/v1/outbox/";

/// The time limit of each request. A function reserves ten seconds after its deadline, which must cover a claim, a post
/// and a write to the outbox.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// No post starts after one call has run for this long. The remaining alerts go to the outbox.
const MAX_POSTING_TIME: Duration = Duration::from_secs(20);
const MAX_RETRIES_PER_SWEEP: usize = 100;
const MAX_CONCURRENT_REQUESTS: usize = 32;

/// Posts the alerts of a project. Its methods never fail: they log `alert_failed` instead.
pub struct AlertSender {
    project: Arc<Project>,
    queue: AlertQueue,
    /// The ids that this process posted while the work bucket was unavailable.
    unrecorded_ids: Mutex<HashSet<String>>,
}

impl AlertSender {
    pub fn new(project: Arc<Project>, queue: AlertQueue) -> Self {
        Self { project, queue, unrecorded_ids: Mutex::default() }
    }

    /// Posts the alerts that the process has logged since the last call.
    pub async fn post_new_alerts(&self, deadline: &Deadline) {
        self.post_alerts(self.queue.take_alerts(), deadline).await;
    }

    /// Posts the alerts in the outbox, and then the new ones.
    pub async fn post_all_alerts(&self, deadline: &Deadline) {
        let mut alerts = Vec::new();
        if self.project.config.alerts.webhook_url.is_some() {
            alerts = run_with_timeout(self.read_outbox()).await.inspect_err(log_failure).unwrap_or_default();
        }
        alerts.extend(self.queue.take_alerts());
        self.post_alerts(alerts, deadline).await;
    }

    /// Posts sequentially and stops at the first failure, which respects a rate limit and bounds the delay.
    async fn post_alerts(&self, alerts: Vec<Alert>, deadline: &Deadline) {
        let Some(url) = self.project.config.alerts.webhook_url.as_ref().filter(|_| !alerts.is_empty()) else { return };
        let (mut alerts, started_at) = (alerts.into_iter(), Instant::now());
        for alert in alerts.by_ref() {
            let result = self.post_once(url, &alert).await.inspect_err(log_failure);
            if result.is_err() || deadline.has_expired() || started_at.elapsed() > MAX_POSTING_TIME {
                break;
            }
        }
        let writes =
            stream::iter(alerts).map(Ok).try_for_each_concurrent(MAX_CONCURRENT_REQUESTS, |alert| async move {
                self.project.work_bucket.put_json(&format!("{OUTBOX_PREFIX}{}", alert.id), &alert).await
            });
        run_with_timeout(writes).await.unwrap_or_else(|error| log_failure(&error));
    }

    async fn post_once(&self, url: &SecretName, alert: &Alert) -> Result<()> {
        let bucket = &self.project.work_bucket;
        let (posted_key, outbox_key) = (format!("{POSTED_PREFIX}{}", alert.id), format!("{OUTBOX_PREFIX}{}", alert.id));
        // The deletion comes first, so that it cannot undo the write of a process whose post fails in the meantime.
        let claim = run_with_timeout(async {
            bucket.delete_object(&outbox_key).await?;
            bucket.create_object(&posted_key, Default::default()).await
        });
        // An unavailable work bucket is a likely cause of the alert, so it must not prevent the post.
        if !claim.await.unwrap_or_else(|_| self.unrecorded_ids.lock().insert(alert.id.clone())) {
            return Ok(());
        }
        let result = run_with_timeout(self.send_request(url, alert)).await;
        if result.is_err() {
            self.unrecorded_ids.lock().remove(&alert.id);
            let release = run_with_timeout(async {
                bucket.delete_object(&posted_key).await?;
                bucket.put_json(&outbox_key, alert).await
            });
            release.await.unwrap_or_else(|error| log_failure(&error));
        }
        result
    }

    /// The error omits the URL, which is a credential, and the response body, which can repeat it.
    async fn send_request(&self, url: &SecretName, alert: &Alert) -> Result<()> {
        let url = self.project.secrets.get_secret(&url.secret).await?;
        let request = async {
            let client = create_client_builder().redirect(reqwest::redirect::Policy::none()).build()?;
            client.post(url.expose_secret().trim()).json(alert).send().await
        };
        match request.await.map_err(|error| Error::from_source("the request failed", error.without_url()))?.status() {
            status if status.is_success() => Ok(()),
            status => Err(Error::Retryable(format!("the webhook responded with HTTP {status}"))),
        }
    }

    async fn read_outbox(&self) -> Result<Vec<Alert>> {
        let bucket = &self.project.work_bucket;
        let objects = bucket.stream_objects(OUTBOX_PREFIX).take(MAX_RETRIES_PER_SWEEP);
        let reads = objects.map_ok(|object| async move { bucket.get_json(&object.key).await });
        let alerts: Vec<Option<Alert>> = reads.try_buffered(MAX_CONCURRENT_REQUESTS).try_collect().await?;
        Ok(alerts.into_iter().flatten().collect())
    }
}

async fn run_with_timeout<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    let build_timeout_error = |_| Err(Error::Retryable(format!("there was no response within {REQUEST_TIMEOUT:?}")));
    timeout(REQUEST_TIMEOUT, request).await.unwrap_or_else(build_timeout_error)
}

fn log_failure(error: &Error) {
    tracing::warn!(event = "alert_failed", "cannot post an alert to `alerts.webhook_url`: {error}");
}
