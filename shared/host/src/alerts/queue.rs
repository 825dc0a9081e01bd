//! Collects the alerts that the process logs.

use std::sync::Arc;

use parking_lot::Mutex;
use snowchute_core::Clock;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::alert::Alert;
use crate::log_fields::LogFields;

/// Bounds the memory of a run that refuses every source. Further alerts are only logged.
const MAX_QUEUED_ALERTS: usize = 1_000;

/// A `tracing` layer that retains each alert until it is taken. Clones share one queue.
#[derive(Clone, Default)]
pub struct AlertQueue {
    alerts: Arc<Mutex<Vec<Alert>>>,
    clock: Clock,
}

impl AlertQueue {
    pub(super) fn take_alerts(&self) -> Vec<Alert> {
        std::mem::take(&mut self.alerts.lock())
    }
}

impl<S: Subscriber> Layer<S> for AlertQueue {
    fn on_event(&self, event: &Event, _: Context<S>) {
        if *event.metadata().level() > Level::WARN {
            return;
        }
        let mut fields = LogFields::default();
        event.record(&mut fields);
        let alert = Alert::from_log_fields(&fields, self.clock.get_time().date_naive());
        let mut alerts = self.alerts.lock();
        if alerts.len() < MAX_QUEUED_ALERTS {
            alerts.extend(alert);
        }
    }
}
