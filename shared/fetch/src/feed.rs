//! A pipeline's feed: the request that identifies its responses, manifests and checkpoints in the work bucket.

use snowchute_config::{Config, Fetch, Pipeline, SourceConfig};
use snowchute_core::{Error, Result};

#[derive(Clone, Copy)]
pub struct Feed<'a> {
    pub pipeline: &'a Pipeline,
    pub fetch: &'a Fetch,
    pub id: &'a str,
}

impl<'a> Feed<'a> {
    /// Fails if the source of `pipeline` is not a fetch.
    pub fn from_pipeline(pipeline: &'a Pipeline) -> Result<Self> {
        match &pipeline.source {
            SourceConfig::Fetch(source) => Ok(Self { pipeline, fetch: &source.request, id: &source.feed_id }),
            SourceConfig::Files(_) => Err(Error::Config(format!("`{}` has no `fetch`", pipeline.name))),
        }
    }

    /// Iterates over the pipelines of `config` that have the same `fetch` table, including this feed's own.
    pub fn iter_pipelines(self, config: &'a Config) -> impl Iterator<Item = &'a Pipeline> {
        config.pipelines.values().filter(move |pipeline| pipeline.get_fetch() == Some(self.fetch))
    }
}

/// The properties of a write mode on which fetching depends.
pub struct WriteSemantics {
    /// Whether the load of a later slot supersedes rows of an earlier one, so that two loads must not share a slot.
    pub is_ranked_by_slot: bool,
    /// Whether a load deletes rows that it does not contain. Its manifest must then list every response of the slot,
    /// including an empty one.
    pub deletes_absent_rows: bool,
}

impl WriteSemantics {
    pub fn from_pipeline(pipeline: &Pipeline) -> Self {
        let write_mode = &pipeline.write_mode;
        Self {
            is_ranked_by_slot: write_mode.get_ranking().is_some(),
            deletes_absent_rows: write_mode.deletes_absent_rows(),
        }
    }
}
