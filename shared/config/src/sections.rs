//! The `[storage]`, `[sweep]` and `[alerts]` tables.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::location::Location;
use crate::scalars::SecretName;
use crate::schedule::Schedule;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    /// The location of incoming files: a local directory, or a `gs://`, `az://` or `s3://` URL. snowchute only reads
    /// it.
    pub landing: Location,
    /// The location in which snowchute stores staged Parquet files, HTTP responses, receipts and reports.
    pub work: Location,
    /// The Azure storage account that contains the `az://` containers.
    pub azure_account: Option<String>,
}

impl Default for Storage {
    fn default() -> Self {
        let (landing, work) = (Location::Directory("landing".into()), Location::Directory(".snowchute/work".into()));
        Self { landing, work, azure_account: None }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sweep {
    /// When the sweep runs, as a five-field cron expression in UTC. Defaults to hourly.
    pub schedule: Option<Schedule>,
}

impl Sweep {
    pub fn get_schedule(&self) -> Schedule {
        self.schedule.clone().unwrap_or_else(|| "0 * * * *".parse().expect("the default cron expression is valid"))
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    /// The secret that contains the URL to which each alert is posted as JSON, such as a Slack incoming webhook.
    pub webhook_url: Option<SecretName>,
}
