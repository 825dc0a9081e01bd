//! Formats the log events of the shared crates for a terminal.

use std::collections::HashMap;
use std::fmt;

use snowchute_core::Clock;
use snowchute_host::AlertQueue;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::console::format_count;

/// Installs the logging layer. By default it prints only the warnings that commands do not report themselves. If
/// `is_verbose` is true, it prints every event at `INFO` or above with a timestamp.
/// Returns the queue that collects the alerts among them.
pub fn init_logging(is_verbose: bool) -> AlertQueue {
    let alert_queue = AlertQueue::default();
    let subscriber = tracing_subscriber::registry().with(TerminalLayer { is_verbose }).with(alert_queue.clone());
    let _ = tracing::subscriber::set_global_default(subscriber);
    alert_queue
}

/// Prints `text` after the current UTC time.
pub fn print_timestamped(text: impl fmt::Display) {
    print_line!("{} {text}", Clock::default().get_time().format("%T"));
}

struct TerminalLayer {
    is_verbose: bool,
}

impl<S: Subscriber> Layer<S> for TerminalLayer {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        let max_level = if self.is_verbose { Level::INFO } else { Level::WARN };
        *metadata.level() <= max_level && metadata.target().starts_with("snowchute")
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut fields = EventFields::default();
        event.record(&mut fields);
        let (pipeline, message) = (fields.get_field("pipeline"), fields.get_field("message"));
        match fields.get_field("event") {
            _ if self.is_verbose && pipeline.is_empty() => {
                print_timestamped(fields.format_event(*event.metadata().level()))
            }
            _ if self.is_verbose => {
                print_timestamped(format_args!("{pipeline}: {}", fields.format_event(*event.metadata().level())))
            }
            "load_refused" if !pipeline.is_empty() => {}
            "schema_drift" | "source_gone" | "fetch_failed" | "sweep_failed" => {}
            "overdue" => eprint_line!("overdue: {pipeline}: {message}"),
            _ => eprint_line!("warning: {message}"),
        }
    }
}

#[derive(Default)]
struct EventFields(HashMap<&'static str, String>);

impl EventFields {
    fn get_field(&self, field: &str) -> &str {
        self.0.get(field).map_or("", String::as_str)
    }

    fn format_event(&self, level: Level) -> String {
        let get_count = |field| self.get_field(field).parse().unwrap_or_default();
        let (source, message) = (self.get_field("source"), self.get_field("message"));
        match self.get_field("event") {
            "loaded" | "submitted" => {
                let mut text = format!("{message}: {} read", format_count(get_count("rows_read"), "row"));
                text.extend(
                    (get_count("rows_rejected") > 0).then(|| format!(", {} rejected", get_count("rows_rejected"))),
                );
                text.extend(self.0.get("notes").map(|notes| format!("; note: {notes}")));
                text
            }
            "archive_extracted" => format!("extracted {source}: {}", format_count(get_count("members"), "member")),
            "ignored" => format!("{source}: {message}"),
            "load_refused" => format!("refused: {message}"),
            "schema_drift" => format!("drift: {message}"),
            "overdue" => format!("overdue: {message}"),
            _ if level == Level::ERROR => format!("error: {message}"),
            _ if level == Level::WARN => format!("warning: {message}"),
            _ => message.to_owned(),
        }
    }
}

impl Visit for EventFields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }
}
