//! Records the fields of a `tracing` event or span as JSON values, with row data redacted.

use std::fmt;

use serde_json::{Map, Value};
use snowchute_model::row_data::redact_row_data;
use tracing::field::{Field, Visit};

#[derive(Default)]
pub struct LogFields(Map<String, Value>);

impl LogFields {
    pub fn set_field(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// Adds the fields of `other` that are not set.
    pub fn add_missing_fields(&mut self, other: &Self) {
        for (name, value) in other.iter() {
            self.0.entry(name).or_insert_with(|| value.clone());
        }
    }

    pub fn get_text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.iter()
    }

    pub fn into_json(self) -> Value {
        Value::Object(self.0)
    }
}

impl Visit for LogFields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set_field(field.name(), redact_row_data(&format!("{value:?}")));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set_field(field.name(), redact_row_data(value));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set_field(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set_field(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set_field(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set_field(field.name(), value);
    }
}
