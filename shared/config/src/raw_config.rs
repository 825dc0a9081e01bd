//! The top level of `snowchute.toml`, as it is deserialized.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;

use crate::connection::{Connection, ConnectionSchema};
use crate::raw_pipeline::RawPipeline;
use crate::sections::{Alerts, Storage, Sweep};
use crate::snowflake::Snowflake;

/// A snowchute project.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename = "Config", default, deny_unknown_fields)]
pub struct RawConfig {
    /// Further files of pipelines and connections, as paths or globs relative to this file, such as `pipelines/*.toml`.
    pub include: Vec<String>,
    /// The landing bucket and the work bucket.
    pub storage: Storage,
    /// The Snowflake connection. If it is omitted, tables are stored in the SQLite file `.snowchute/warehouse.db`.
    pub snowflake: Option<Snowflake>,
    /// The periodic sweep, which loads sources whose events were lost.
    pub sweep: Sweep,
    /// Where alerts are sent, in addition to the e-mail addresses of a deployment.
    pub alerts: Alerts,
    /// The pipelines, keyed by name.
    pub pipelines: BTreeMap<String, RawPipeline>,
    /// The APIs and servers that several pipelines share, keyed by name.
    #[schemars(with = "BTreeMap<String, ConnectionSchema>", skip_serializing)]
    pub connections: BTreeMap<String, Connection>,
    /// Per-environment overrides of any other key. Select an environment with `--env` or `SNOWCHUTE_ENV`.
    #[schemars(with = "BTreeMap<String, serde_json::Map<String, serde_json::Value>>", skip_serializing)]
    pub env: BTreeMap<String, toml::Table>,
}

/// Returns the JSON Schema of the config file, in draft 7, which TOML editors support.
pub fn build_json_schema() -> schemars::Schema {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<RawConfig>()
}
