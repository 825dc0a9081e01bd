//! The validated config of a project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::connection::Connection;
use crate::error::ConfigError;
use crate::pipeline::Pipeline;
use crate::raw_config::RawConfig;
use crate::sections::{Alerts, Storage, Sweep};
use crate::snowflake::Snowflake;
use crate::source::{OtherFeeds, SourceConfig};
use crate::suggestion::format_suggestion;

pub const FILE_NAME: &str = "snowchute.toml";

/// A project's config, with the overrides of one environment applied.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The directory against which relative paths are resolved.
    pub root: PathBuf,
    pub storage: Storage,
    /// `None` selects the embedded SQLite warehouse.
    pub snowflake: Option<Snowflake>,
    pub sweep: Sweep,
    pub alerts: Alerts,
    pub connections: BTreeMap<String, Connection>,
    pub pipelines: BTreeMap<String, Pipeline>,
}

impl Config {
    /// Returns the default config, for a directory that has no config file.
    pub fn from_root(root: PathBuf) -> Self {
        Self { root, ..Self::default() }
    }

    /// Converts `raw` without validating it.
    pub(crate) fn from_raw(raw: RawConfig, root: &Path) -> Self {
        let RawConfig { storage, snowflake, sweep, alerts, pipelines, connections, include: _, env: _ } = raw;
        let pipelines = pipelines.into_iter().map(|(name, raw)| (name.clone(), Pipeline::from_raw(name, raw)));
        let mut config = Self {
            root: root.to_owned(),
            storage,
            snowflake,
            sweep,
            alerts,
            connections,
            pipelines: pipelines.collect(),
        };
        let other_feeds: Vec<_> = config.pipelines.values().map(|pipeline| config.list_other_feeds(pipeline)).collect();
        for (pipeline, other_feeds) in config.pipelines.values_mut().zip(other_feeds) {
            if let SourceConfig::Fetch(source) = &mut pipeline.source {
                source.other_feeds = other_feeds;
            }
        }
        config.assign_peers();
        config
    }

    /// Returns whether loads upload their files to Snowflake's internal stage.
    pub fn uses_internal_stage(&self) -> bool {
        self.snowflake.as_ref().is_some_and(|snowflake| snowflake.uses_internal_stage(&self.storage.work))
    }

    /// Returns the pipeline called `name`. The error for an unknown name suggests the most similar one.
    pub fn get_pipeline(&self, name: &str) -> Result<&Pipeline, ConfigError> {
        self.pipelines.get(name).ok_or_else(|| {
            let suggestion = format_suggestion(name, self.pipelines.keys());
            ConfigError::Invalid(format!("there is no pipeline `{name}`{suggestion}"))
        })
    }

    /// Returns the pipelines in `names`, or all pipelines if `names` is empty.
    pub fn select_pipelines(&self, names: &[String]) -> Result<Vec<&Pipeline>, ConfigError> {
        match names {
            [] => Ok(self.pipelines.values().collect()),
            names => names.iter().map(|name| self.get_pipeline(name)).collect(),
        }
    }

    fn list_other_feeds(&self, pipeline: &Pipeline) -> OtherFeeds {
        let mut feeds = OtherFeeds::default();
        let Some(source) = pipeline.source.as_fetch() else { return feeds };
        for other in self.pipelines.values() {
            let Some(other_source) = other.source.as_fetch().filter(|other| other.feed_id != source.feed_id) else {
                continue;
            };
            feeds.all.push(other_source.feed_id.clone());
            if self.has_same_table(other, pipeline) {
                feeds.same_table.push(other_source.feed_id.clone());
            }
        }
        feeds
    }
}
