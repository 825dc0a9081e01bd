//! The manifest, which lists the responses of one fetch so that they form one load.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
pub use snowchute_config::object_keys::{
    MANIFESTS_PREFIX, format_slot_name, get_feed_prefix, parse_key_slot, parse_slot_name, split_key,
};
use snowchute_config::{Encoding, Pipeline};

use crate::storage::Bucket;
use crate::{Error, Result};

/// The current format version. Format 1 lacks the fields that have a default, and is read without migration.
pub const FORMAT_VERSION: u32 = 2;

/// The suffix of the key of a full refresh's manifest.
pub const FULL_REFRESH_SUFFIX: &str = "-full-000.json";
const FULL_REFRESH_TAG: &str = "full-";

/// The responses and resulting state of one fetch. It is written create-only, after every response that it lists.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format: u32,
    /// The responses in row order. If it is empty, there is nothing to load.
    pub responses: Vec<Response>,
    /// The state for the next fetch, such as its cursor. Storing it with the responses keeps the two consistent.
    pub state: serde_json::Value,
    /// The pipelines that it was fetched for. It remains their source after their request is edited.
    #[serde(default)]
    pub owners: Vec<Owner>,
    /// The hash of its only response, if that is a snapshot which loads only when it changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot_hash: Option<String>,
    /// Whether the work bucket had no earlier slot of this feed, and so no earlier `snapshot_hash` to compare with.
    #[serde(default)]
    pub is_first: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Owner {
    pub pipeline: String,
    pub table: Option<String>,
}

impl From<&Pipeline> for Owner {
    fn from(pipeline: &Pipeline) -> Self {
        Self { pipeline: pipeline.name.clone(), table: pipeline.iter_table_templates().next().map(ToString::to_string) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Response {
    /// The key in the work bucket.
    pub key: String,
    /// The name used in messages. It contains no secret, and its extension is a hint for format detection.
    pub name: String,
    pub size: u64,
    /// The values of the `{name}` placeholders in its URL, which become columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub captures: Vec<(String, String)>,
    /// The label of its text encoding. ASCII and binary responses have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
}

impl Manifest {
    pub async fn read_manifest(work_bucket: &Bucket, key: &str) -> Result<Option<Self>> {
        work_bucket.get_versioned_json(key, FORMAT_VERSION.into()).await
    }

    /// Returns the `encoding` of `pipeline` or, if it sets none, the encoding that the server declared.
    pub fn resolve_encoding(&self, pipeline: &Pipeline) -> Result<Option<Encoding>> {
        if let Some(encoding) = pipeline.reader.encoding {
            return Ok(Some(Encoding(encoding)));
        }
        let mut labels = self.responses.iter().filter_map(|response| response.charset.as_deref());
        let Some(first) = labels.next() else { return Ok(None) };
        match labels.find(|label| *label != first) {
            Some(other) => Err(Error::new_refusal(format!(
                "the responses of one fetch are encoded in both {first} and {other}; request one charset in \
                 `fetch.headers`, or give each encoding its own pipeline"
            ))),
            None => first.parse().map(Some).map_err(Error::new_refusal),
        }
    }
}

/// Separates the manifests of one slot that were fetched from independent state, as after a full refresh or the loss
/// of the work bucket. The ledger identifies a load by its key, so such manifests must not share one.
///
/// Later generations sort after earlier ones. The default is the earliest, and is empty in a key.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Generation(String);

impl Generation {
    /// Creates the generation that starts at `time`.
    pub fn from_time(time: DateTime<Utc>, is_full_refresh: bool) -> Self {
        let tag = if is_full_refresh { FULL_REFRESH_TAG } else { "" };
        Self(format!("g{:014x}-{tag}", time.timestamp_micros()))
    }

    pub fn from_key(key: &str) -> Self {
        let round = key.trim_end_matches(".json").rsplit('.').next().unwrap_or_default();
        Self(round.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned())
    }

    /// Returns the generation in which later slots continue this one.
    pub fn to_successor(&self) -> Self {
        Self(self.0.trim_end_matches(FULL_REFRESH_TAG).to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Returns a manifest's key. Keys sort by slot, generation and round; retrying failed requests adds a round.
pub fn format_manifest_key(feed: &str, slot: DateTime<Utc>, generation: &Generation, round: u32) -> String {
    format!("{}{}.{}{round:03}.json", get_feed_prefix(feed), format_slot_name(slot), generation.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_keys_by_generation_and_parses_them_back() {
        let time = |secs| DateTime::from_timestamp_secs(secs).unwrap();
        let generations = [
            Generation::default(),
            Generation::from_time(time(9), true),
            Generation::from_time(time(1_000_000), false),
        ];
        let keys = generations.each_ref().map(|generation| format_manifest_key("feed", time(0), generation, 0));
        assert!(keys.is_sorted());
        assert_eq!(keys.each_ref().map(|key| Generation::from_key(key)), generations);
        assert_eq!(keys.map(|key| key.ends_with(FULL_REFRESH_SUFFIX)), [false, true, false]);
    }
}
