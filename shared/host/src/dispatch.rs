//! Runs the handler on the triggers of a message, and decides whether to acknowledge the message.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, TryFutureExt};
use snowchute_core::{Clock, Deadline, Error, ErrorKind, ExecutionMode, Result, RetryPolicy};
use snowchute_model::row_data::redact_row_data;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::alerts::AlertSender;
use crate::events::DecodedEvent;
use crate::trigger::{Handler, Trigger};

/// The maximum time reserved at the end of an invocation for writing receipts and responding.
const MAX_RESPONSE_MARGIN: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Dispatcher {
    handler: Arc<dyn Handler>,
    alert_sender: Option<Arc<AlertSender>>,
    pub clock: Clock,
    pub shutdown: CancellationToken,
    /// The tasks that must finish before the process exits.
    pub tasks: TaskTracker,
}

impl Dispatcher {
    pub fn new(handler: impl Handler, clock: Clock) -> Self {
        let (shutdown, tasks) = (CancellationToken::new(), TaskTracker::new());
        Self { handler: Arc::new(handler), alert_sender: None, clock, shutdown, tasks }
    }

    /// Posts alerts after each trigger and before its response, because a platform can suspend an idle process.
    pub fn with_alert_sender(self, sender: AlertSender) -> Self {
        Self { alert_sender: Some(Arc::new(sender)), ..self }
    }

    /// Returns the deadline of an invocation that the platform aborts after `timeout`.
    pub fn create_deadline(&self, timeout: Duration) -> Deadline {
        let timeout = timeout - MAX_RESPONSE_MARGIN.min(timeout / 5);
        Deadline::from_mode(ExecutionMode::Function { timeout }, self.shutdown.clone())
    }

    /// Handles the triggers in `events` concurrently, so that they can share a commit. An error requests redelivery.
    pub async fn dispatch_message(&self, events: Vec<DecodedEvent>, deadline: &Deadline) -> Result<()> {
        let tasks = events.into_iter().filter_map(|event| match event {
            DecodedEvent::Trigger(trigger) => Some(self.spawn_handler(trigger, deadline.clone())),
            DecodedEvent::Ignored(description) => {
                tracing::info!(event = "event_ignored", "ignored {description}");
                None
            }
        });
        join_all(tasks).await.into_iter().collect()
    }

    /// Returns once shutdown has started and every task has finished.
    pub async fn wait_for_shutdown(&self) {
        self.shutdown.cancelled().await;
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Runs the handler in its own task, so that it continues if the client disconnects.
    fn spawn_handler(&self, trigger: Trigger, deadline: Deadline) -> impl Future<Output = Result<()>> + use<> {
        let (handler, alert_sender) = (self.handler.clone(), self.alert_sender.clone());
        let task = async move {
            let handling = std::panic::AssertUnwindSafe(handler.handle_trigger(trigger.clone(), &deadline));
            let build_panic_error =
                |_| Err(Error::Retryable("the handler panicked, which is a bug in snowchute".to_owned()));
            let result = handling.catch_unwind().await.unwrap_or_else(build_panic_error);
            let is_sweep = matches!(trigger, Trigger::Timer { pipeline: None, .. });
            match alert_sender {
                Some(sender) if is_sweep => sender.post_all_alerts(&deadline).await,
                Some(sender) => sender.post_new_alerts(&deadline).await,
                None => {}
            }
            if result.is_ok() && is_sweep {
                // The deployment alerts on the absence of this event.
                tracing::info!(event = "sweep_finished", "the sweep finished");
            }
            acknowledge_or_fail(&trigger, result)
        };
        self.tasks.spawn(task.in_current_span()).unwrap_or_else(|_| Err(Error::Cancelled))
    }
}

/// Logs the error in `result`. Returns it only if redelivery can succeed, and otherwise acknowledges the trigger.
fn acknowledge_or_fail(trigger: &Trigger, result: Result<()>) -> Result<()> {
    let Err(error) = result else { return Ok(()) };
    let (bucket, key, pipeline) = match trigger {
        Trigger::Object { bucket, key } => (Some(bucket), Some(key), None),
        Trigger::Timer { pipeline, .. } => (None, None, pipeline.as_ref()),
    };
    if error.get_retry_policy() == RetryPolicy::Never {
        tracing::warn!(event = "call_dropped", bucket, key, pipeline, "{error}");
        return Ok(());
    }
    tracing::error!(event = "call_failed", bucket, key, pipeline, "{error}");
    // The platform logs the returned error, so row data is redacted from it.
    Err(match error.get_kind() {
        ErrorKind::Retryable => Error::Retryable(redact_row_data(&error.to_string())),
        _ => error,
    })
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use tokio::sync::Barrier;

    use super::*;

    /// Returns the result that each key names. Any other key waits at the barrier.
    struct StubHandler(Arc<Barrier>);

    #[async_trait]
    impl Handler for StubHandler {
        async fn handle_trigger(&self, trigger: Trigger, _: &Deadline) -> Result<()> {
            let Trigger::Object { key, .. } = trigger else { return Ok(()) };
            match key.as_str() {
                "refuse" => Err(Error::new_refusal("invalid row")),
                "change" => Err(Error::SourceChanged(key)),
                "fail" => Err(Error::Retryable("no warehouse".to_owned())),
                "panic" => panic!("injected panic"),
                _ => {
                    self.0.wait().await;
                    Ok(())
                }
            }
        }
    }

    fn create_dispatcher() -> Dispatcher {
        Dispatcher::new(StubHandler(Arc::new(Barrier::new(2))), Clock::default())
    }

    async fn is_acknowledged(dispatcher: &Dispatcher, keys: &[&str]) -> bool {
        let events = keys.iter().map(|key| DecodedEvent::from_object("landing", key)).collect();
        let deadline = Deadline::default();
        tokio::time::timeout(Duration::from_secs(30), dispatcher.dispatch_message(events, &deadline))
            .await
            .unwrap()
            .is_ok()
    }

    #[tokio::test]
    async fn requests_redelivery_only_for_retryable_errors() {
        assert!(is_acknowledged(&create_dispatcher(), &["refuse", "change"]).await);
        assert!(!is_acknowledged(&create_dispatcher(), &["refuse", "fail"]).await);
    }

    #[tokio::test]
    async fn runs_triggers_of_one_message_concurrently() {
        assert!(is_acknowledged(&create_dispatcher(), &["wait", "wait"]).await);
    }

    #[tokio::test]
    async fn isolates_panic_to_its_message() {
        let dispatcher = create_dispatcher();
        let acknowledgements =
            tokio::join!(is_acknowledged(&dispatcher, &["panic", "wait"]), is_acknowledged(&dispatcher, &["wait"]));
        assert_eq!(acknowledgements, (false, true));
    }

    #[test]
    fn reserves_time_for_response() {
        for (timeout_secs, expected_secs) in [(540, 530), (5, 4), (0, 0)] {
            let deadline = create_dispatcher().create_deadline(Duration::from_secs(timeout_secs));
            let expected = ExecutionMode::Function { timeout: Duration::from_secs(expected_secs) };
            assert_eq!(deadline.get_execution_mode(), expected);
        }
    }

    #[test]
    fn redacts_row_data_from_wrapped_error() {
        let trigger = Trigger::Timer { pipeline: None, time: None };
        let cause = std::io::Error::other(snowchute_model::row_data::mark_row_data("alice@example.com"));
        let error = acknowledge_or_fail(&trigger, Err(Error::from_source("cannot commit", cause))).unwrap_err();
        assert!(error.to_string().starts_with("cannot commit") && !error.to_string().contains("alice"), "{error}");
    }
}
