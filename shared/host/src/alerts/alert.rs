//! Decides which log events are alerts, and builds the JSON that the webhook receives.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use snowchute_config::hash_parts;

use crate::log_fields::LogFields;

/// Slack collapses a message of more than 4,000 characters.
const MAX_CAUSE_CHARS: usize = 2_000;

/// The body of a webhook request. Slack displays `text`, and ignores the fields that it does not know.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alert {
    /// Identifies the incident. It is the same each time that the incident is logged.
    pub id: String,
    event: String,
    pipeline: Option<String>,
    source: Option<String>,
    cause: String,
    fix: String,
    text: String,
    /// These three fields stop Slack from formatting `text`, and from requesting a URL that it contains.
    mrkdwn: bool,
    unfurl_links: bool,
    unfurl_media: bool,
}

impl Alert {
    /// Returns the alert of a log event, or `None` if the event is not an alert.
    pub fn from_log_fields(fields: &LogFields, today: NaiveDate) -> Option<Self> {
        let event = fields.get_text("event")?;
        let (title, fix) = describe_event(event)?;
        let (pipeline, source) = (fields.get_text("pipeline"), fields.get_text("source").or(fields.get_text("slot")));
        let cause: String = fields.get_text("message").unwrap_or_default().chars().take(MAX_CAUSE_CHARS).collect();
        let lines = [("Pipeline", pipeline), ("Source", source), ("Cause", Some(&cause)), ("Fix", Some(fix))];
        let lines = lines.into_iter().filter_map(|(label, value)| Some(format!("\n{label}: {}", escape_text(value?))));
        Some(Self {
            id: compute_incident_id(event, fields, today),
            text: format!("snowchute: {title}{}", String::from_iter(lines)),
            event: event.to_owned(),
            pipeline: pipeline.map(str::to_owned),
            source: source.map(str::to_owned),
            cause,
            fix: fix.to_owned(),
            mrkdwn: false,
            unfurl_links: false,
            unfurl_media: false,
        })
    }
}

/// Returns the title and the fix of an event that is an alert. `infra/modules/deployment` lists the same events for
/// e-mail, and also `function_failed`, which a function logs when it cannot start.
fn describe_event(event: &str) -> Option<(&'static str, &'static str)> {
    Some(match event {
        "load_refused" => (
            "a source was refused",
            "Correct the source, or change the pipeline's options as the cause says. Either change retries the source. \
             `snowchute status` shows the redacted values.",
        ),
        "schema_drift" => (
            "a source changed or lacked columns of its table",
            "Check the queries that read the table. To refuse such sources, set `schema = \"frozen\"`.",
        ),
        "overdue" => (
            "data is overdue",
            "Check that the sender is delivering, and run `snowchute status` to find refused sources.",
        ),
        "fetch_failed" => (
            "a fetch failed",
            "The next sweep retries the slot. If the cause is permanent, correct the pipeline's `fetch` or its secrets.",
        ),
        "sweep_failed" => (
            "a sweep failed",
            "The next sweep retries the pending sources. `snowchute doctor` finds a missing grant or setting.",
        ),
        "panic" => ("a function panicked", "This is a bug in snowchute. Report it with the cause."),
        _ => return None,
    })
}

/// Hashes the event's fields. The message is omitted, because it can contain an age or a request id.
fn compute_incident_id(event: &str, fields: &LogFields, today: NaiveDate) -> String {
    let mut parts: Vec<String> =
        fields.iter().filter(|(name, _)| *name != "message").map(|(name, value)| format!("{name}={value}")).collect();
    // Without a source or a slot, nothing distinguishes a later incident from this one, so each day counts as one.
    if event != "overdue" && fields.get_text("source").or(fields.get_text("slot")).is_none() {
        parts.push(today.to_string());
    }
    hash_parts(&Vec::from_iter(parts.iter().map(String::as_str)))
}

/// Escapes the characters that start a mention or a link in Slack, and line breaks, which could forge a line.
fn escape_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_alert(fields: &[(&str, &str)], day: u32) -> Option<Alert> {
        let mut log_fields = LogFields::default();
        fields.iter().for_each(|(name, value)| log_fields.set_field(name, *value));
        Alert::from_log_fields(&log_fields, NaiveDate::from_ymd_opt(2024, 3, day).unwrap())
    }

    #[test]
    fn ignores_events_that_are_not_alerts() {
        assert!(build_alert(&[("event", "loaded")], 1).is_none());
        assert!(build_alert(&[("message", "no event")], 1).is_none());
    }

    #[test]
    fn identifies_incident_by_fields_other_than_message() {
        let compute_id = |slot, message, day| {
            build_alert(&[("event", "fetch_failed"), ("slot", slot), ("message", message)], day).unwrap().id
        };
        assert_eq!(compute_id("06:00", "HTTP 500", 1), compute_id("06:00", "HTTP 503", 2));
        assert_ne!(compute_id("06:00", "HTTP 500", 1), compute_id("07:00", "HTTP 500", 1));
    }

    #[test]
    fn repeats_alert_without_source_once_per_day() {
        let compute_id = |day| build_alert(&[("event", "sweep_failed"), ("pipeline", "orders")], day).unwrap().id;
        assert_eq!(compute_id(1), compute_id(1));
        assert_ne!(compute_id(1), compute_id(2));
    }
}
