//! The output of `snowchute deployment`, which is Terraform's input.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use snowchute_core::storage::Location;
use snowchute_core::{Cloud, Error, Result};

use super::filesystem::read_text;

/// The fields that packaging and the smoke test read. `destroy` may parse a spec that an earlier version packaged.
#[derive(Deserialize)]
pub struct Spec {
    /// The entire document.
    #[serde(skip)]
    pub json: Value,
    pub azure_account: Option<String>,
    pub work: BucketPrefix,
    /// The functions, by binary name.
    pub functions: BTreeMap<String, Function>,
    snowflake: Option<IgnoredAny>,
    #[serde(default)]
    pub has_alert_webhook: bool,
    pub cost_notes: Vec<String>,
}

#[derive(Deserialize)]
pub struct Function {
    pub read: Vec<BucketPrefix>,
    pub write: Vec<BucketPrefix>,
    pub secrets: BTreeMap<String, IgnoredAny>,
    pub timers: Vec<Timer>,
}

#[derive(Deserialize)]
pub struct Timer {
    /// `None` for the sweep timer.
    pub pipeline: Option<String>,
    pub cron: String,
}

#[derive(Deserialize)]
pub struct BucketPrefix {
    pub bucket: String,
    prefix: String,
}

impl BucketPrefix {
    pub fn to_location(&self, cloud: Cloud) -> Location {
        Location::Bucket { cloud, name: self.bucket.clone(), prefix: self.prefix.clone() }
    }
}

impl Spec {
    pub fn from_json(json: Value) -> serde_json::Result<Self> {
        Self::deserialize(&json).map(|spec| Self { json, ..spec })
    }

    /// Returns `None` if the file does not exist.
    pub fn read_file(path: &Path) -> Result<Option<Self>> {
        let spec = read_text(path)?.map(|text| serde_json::from_str(&text).and_then(Self::from_json));
        spec.transpose().map_err(|error| Error::from_source(format_args!("cannot parse {}", path.display()), error))
    }

    /// Returns whether any pipeline has a table.
    pub fn has_snowflake(&self) -> bool {
        self.snowflake.is_some()
    }
}
