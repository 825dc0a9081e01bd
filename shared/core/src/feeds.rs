//! The feed state that fetching and loading share: a pipeline's previous feeds, and its unloaded manifests.
//!
//! Editing a request starts a new feed. The manifests of the previous one remain the pipeline's sources.

use serde::{Deserialize, Serialize};
use snowchute_config::Pipeline;

use crate::manifest::{self, Manifest, Owner};
use crate::storage::{Bucket, ObjectInfo};
use crate::{Result, generate_unique_suffix};

/// Returns the work bucket prefix of the checkpoints of `feed`.
pub fn get_state_prefix(feed: &str) -> String {
    format!("fetches/v1/{feed}/")
}

/// A feed that has manifests, and that no pipeline of the config requests.
pub struct RetiredFeed {
    pub feed: String,
    pub manifests: Vec<ObjectInfo>,
    /// Empty if its last manifest has format 1, until a pipeline adopts it.
    pub owners: Vec<Owner>,
}

impl RetiredFeed {
    /// Lists the retired feeds in `work_bucket`. Returns none if `pipeline` does not fetch.
    pub async fn list_feeds(work_bucket: &Bucket, pipeline: &Pipeline) -> Result<Vec<Self>> {
        let Some(fetch) = pipeline.source.as_fetch() else { return Ok(Vec::new()) };
        let mut retired = Vec::new();
        for feed in work_bucket.list_directories(manifest::MANIFESTS_PREFIX).await? {
            if feed == fetch.feed_id || fetch.other_feeds.all.contains(&feed) {
                continue;
            }
            let mut manifests = work_bucket.list_objects(&manifest::get_feed_prefix(&feed)).await?;
            manifests.retain(|object| manifest::parse_key_slot(&object.key).is_some());
            let Some(last_key) = manifests.iter().map(|object| &object.key).max() else { continue };
            let mut owners =
                Manifest::read_manifest(work_bucket, last_key).await?.map(|last| last.owners).unwrap_or_default();
            if owners.is_empty() {
                owners = work_bucket.get_json(&get_owners_key(&feed)).await?.unwrap_or_default();
            }
            retired.push(Self { feed, manifests, owners });
        }
        Ok(retired)
    }

    pub async fn write_owner(&self, work_bucket: &Bucket, pipeline: &Pipeline) -> Result<()> {
        work_bucket.put_json(&get_owners_key(&self.feed), &[Owner::from(pipeline)]).await
    }
}

fn get_owners_key(feed: &str) -> String {
    format!("{}owners.json", get_state_prefix(feed))
}

/// Lists the retired feeds that `pipeline` owns, which are those of its earlier requests.
pub async fn list_previous_feeds(work_bucket: &Bucket, pipeline: &Pipeline) -> Result<Vec<RetiredFeed>> {
    let (owner, mut retired) = (Owner::from(pipeline), RetiredFeed::list_feeds(work_bucket, pipeline).await?);
    retired.retain(|feed| feed.owners.contains(&owner));
    Ok(retired)
}

/// Records that manifests were unloaded, so that the next fetch requests their records again.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rewind {
    pub manifest_keys: Vec<String>,
}

impl Rewind {
    pub async fn write_record(&self, work_bucket: &Bucket, feed: &str) -> Result<()> {
        work_bucket.put_json(&format!("{}{}", get_rewind_prefix(feed), generate_unique_suffix()), self).await
    }

    pub async fn list_ids(work_bucket: &Bucket, feed: &str) -> Result<Vec<String>> {
        let prefix = get_rewind_prefix(feed);
        let objects = work_bucket.list_objects(&prefix).await?;
        Ok(objects.iter().map(|object| object.key[prefix.len()..].to_owned()).collect())
    }

    pub async fn read_record(work_bucket: &Bucket, feed: &str, id: &str) -> Result<Option<Self>> {
        work_bucket.get_json(&format!("{}{id}", get_rewind_prefix(feed))).await
    }
}

fn get_rewind_prefix(feed: &str) -> String {
    format!("{}rewinds/", get_state_prefix(feed))
}
