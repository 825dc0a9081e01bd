//! Validates the top-level tables, and each pipeline against the rest of the config.

use super::fetch::check_shared_feed;
use super::overlap::check_overlap;
use super::pipeline::validate_pipeline;
use super::shared_table::{check_shared_delivery, check_table_conflict};
use super::snowflake::validate_snowflake;
use crate::config::Config;
use crate::error::ValidationError;
use crate::location::{Cloud, Location};
use crate::pipeline::Pipeline;
use crate::source::SourceConfig;

pub fn validate_config(config: &Config) -> Result<(), ValidationError> {
    check_landing(config, &config.storage.landing, "storage.work", "landing")?;
    if let Some(snowflake) = &config.snowflake {
        validate_snowflake(snowflake).map_err(|error| error.prefix_path("snowflake"))?;
    }
    for (name, pipeline) in &config.pipelines {
        let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let path = format!("pipelines.{name}");
        let message = "a name must start with a letter and contain only letters, digits, `_` and `-`";
        ValidationError::fail_if(!is_valid, &path, message)?;
        let result = validate_pipeline(pipeline).and_then(|()| check_pipeline_context(config, pipeline));
        result.map_err(|error| error.prefix_path(&path))?;
    }
    check_overlap(config)
}

/// Fails at `path` if `landing` overlaps the work bucket. `other_key` is the one of the two that `path` does not name.
fn check_landing(config: &Config, landing: &Location, path: &str, other_key: &str) -> Result<(), ValidationError> {
    let [landing, work] = [landing, &config.storage.work].map(|location| location.resolve_against(&config.root));
    ValidationError::fail_if(
        landing.get_relative_prefix(&work).is_some() || work.get_relative_prefix(&landing).is_some(),
        path,
        format!("must not overlap `{other_key}`, or a load could trigger itself and an uploader could forge a receipt"),
    )
}

fn check_pipeline_context(config: &Config, pipeline: &Pipeline) -> Result<(), ValidationError> {
    check_landing(config, config.get_landing(pipeline), "landing", "storage.work")?;
    ValidationError::fail_if(!pipeline.has_sources(), "files", "set `files` or `fetch.url`")?;
    let has_destination = match &pipeline.source {
        // Responses and remote files are stored even if no table loads them.
        SourceConfig::Fetch(_) => true,
        SourceConfig::Files(files) => files.sftp.is_some() || pipeline.has_table() || files.extract_to.is_some(),
    };
    ValidationError::fail_if(!has_destination, "table", "set `table` or `extract_to`")?;
    let schema = config.resolve_schema(pipeline).filter(|_| pipeline.has_table());
    ValidationError::fail_if(
        schema.is_some_and(|schema| schema.name.as_str().contains("__")),
        "table",
        "the schema name cannot contain `__`, which separates the schema from the table in ledger names",
    )?;
    if let Some(snowflake) = &config.snowflake {
        let needs_integration = matches!(config.storage.work.get_cloud(), Some(Cloud::Gcp | Cloud::Azure));
        ValidationError::fail_if(
            pipeline.auto_ingest && needs_integration && snowflake.notification_integration.is_none(),
            "auto_ingest",
            "requires `snowflake.notification_integration` on Google Cloud and Azure",
        )?;
    }
    let iter_previous = || config.pipelines.values().take_while(|other| other.name != pipeline.name);
    iter_previous().try_for_each(|other| check_shared_feed(pipeline, other))?;
    iter_previous().try_for_each(|other| check_table_conflict(config, pipeline, other))?;
    iter_previous().try_for_each(|other| check_shared_delivery(config, pipeline, other))
}
