//! Writes each `tracing` event as one line of flat JSON, with the fields that each cloud's log service reads.

use std::io::Write;

use chrono::SecondsFormat;
use snowchute_core::Clock;
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::alerts::AlertQueue;
use crate::log_fields::LogFields;
use crate::platform::Platform;

/// The name prefixes of this project's crates. Events from dependencies are omitted, because they can contain a URL
/// with a secret.
const LOGGED_CRATE_PREFIXES: [&str; 4] = ["snowchute", "object_created", "scheduled_fetch", "zip_extract"];

pub fn init_logging(platform: Platform, clock: Clock, alert_queue: AlertQueue) {
    let filter = Targets::new().with_targets(LOGGED_CRATE_PREFIXES.map(|name| (name, Level::INFO)));
    // This fails only if the program has already installed a subscriber.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(filter).with(JsonLayer { platform, clock }).with(alert_queue),
    );
    std::panic::set_hook(Box::new(|panic| {
        // A formatted message can quote row data, as when a string is sliced inside a character.
        let message = panic.payload().downcast_ref::<&str>().unwrap_or(&"the message is redacted");
        let location = panic.location().map(ToString::to_string).unwrap_or_default();
        tracing::error!(event = "panic", "panicked at {location}: {message}");
    }));
}

struct JsonLayer {
    platform: Platform,
    clock: Clock,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for JsonLayer {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let mut fields = LogFields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let mut line = LogFields::default();
        let now = self.clock.get_time().to_rfc3339_opts(SecondsFormat::Millis, true);
        let level = *event.metadata().level();
        if self.platform == Platform::CloudRun {
            line.set_field("time", now);
            line.set_field("severity", if level == Level::WARN { "WARNING" } else { level.as_str() });
        } else {
            line.set_field("timestamp", now);
            line.set_field("level", level.as_str());
        }
        line.set_field("message", "");
        event.record(&mut line);
        for span in context.event_scope(event).into_iter().flatten() {
            if let Some(fields) = span.extensions().get::<LogFields>() {
                line.add_missing_fields(fields);
            }
        }
        // A single write keeps concurrent lines from interleaving. Its error cannot be logged.
        let _ = std::io::stdout().write_all(format!("{}\n", line.into_json()).as_bytes());
    }
}
