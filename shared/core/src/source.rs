//! One version of one object, and the identifier that makes its load idempotent.

use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use object_store::ObjectMeta;
use snowchute_config::hash_parts;
use snowchute_config::object_keys::parse_key_slot;

/// One entry of a listing.
#[derive(Clone, Debug)]
pub struct ObjectInfo {
    pub key: String,
    /// Equals the [`ObjectVersion::version_hash`] of the same version.
    pub version_hash: String,
    pub time: DateTime<Utc>,
    pub size: u64,
}

impl ObjectInfo {
    pub(crate) fn from_metadata(key: &str, meta: &ObjectMeta) -> Self {
        Self {
            key: key.to_owned(),
            version_hash: compute_version_hash(key, meta),
            time: meta.last_modified,
            size: meta.size,
        }
    }
}

impl From<ObjectVersion> for ObjectInfo {
    fn from(version: ObjectVersion) -> Self {
        Self { key: version.key, version_hash: version.version_hash, time: version.time, size: version.size }
    }
}

/// The files of one directory, as of one listing.
#[derive(Debug, Default)]
pub struct Directory {
    pub parts: Vec<ObjectInfo>,
    /// The `completion_marker`, if the pipeline has one and it exists.
    pub marker: Option<ObjectInfo>,
}

/// An object as of one HEAD request, or a directory as of one listing. Every read is pinned to that version.
#[derive(Clone, Debug)]
pub struct ObjectVersion {
    /// The key in its bucket.
    pub key: String,
    /// The value of the `_source` column. It equals `key` unless a command loads the object from another location.
    pub name: String,
    /// The GCS generation, or else the ETag and modification time. With `name`, it identifies a load.
    pub version: String,
    /// Distinguishes versions using only fields that a listing also returns. It is part of each receipt's key.
    pub version_hash: String,
    /// The modification time or, for a manifest, the slot.
    pub time: DateTime<Utc>,
    /// When the HEAD response arrived. It orders two versions that have the same `time`.
    pub observed_at: DateTime<Utc>,
    pub size: u64,
    /// Whether the receipts show that another version of `name` was loaded.
    pub is_overwrite: bool,
    /// The files, if the source is a directory.
    pub directory: Option<Arc<Directory>>,
    pub(crate) e_tag: Option<String>,
    pub(crate) generation: Option<String>,
}

impl ObjectVersion {
    pub(crate) fn new(key: &str, meta: ObjectMeta, has_generations: bool, observed_at: DateTime<Utc>) -> Self {
        let generation = meta.version.clone().filter(|_| has_generations);
        let version_hash = compute_version_hash(key, &meta);
        let (version, time) = match (parse_key_slot(key), &generation) {
            (Some(slot), _) => (version_hash.clone(), slot),
            // A generation is currently a time in microseconds, but Google does not guarantee that.
            (None, Some(generation)) => (generation.clone(), meta.last_modified),
            (None, None) => {
                (format!("{}@{}", get_unquoted_e_tag(&meta), meta.last_modified.timestamp()), meta.last_modified)
            }
        };
        Self {
            key: key.to_owned(),
            name: key.to_owned(),
            version,
            version_hash,
            time: time.trunc_subsecs(6),
            observed_at,
            size: meta.size,
            is_overwrite: false,
            directory: None,
            e_tag: meta.e_tag,
            generation,
        }
    }

    /// Returns the identifier that, with the table, identifies a load. It depends on no pipeline option.
    pub fn compute_id(&self) -> String {
        hash_parts(&[&self.name, &self.version])
    }
}

/// Hashes the ETag without quotes and the time in integer seconds, as listings and HEAD responses differ in both.
fn compute_version_hash(key: &str, meta: &ObjectMeta) -> String {
    if parse_key_slot(key).is_some() {
        // A manifest is written once, so copying the work bucket must not change its version.
        return "slot".to_owned();
    }
    hash_parts(&[get_unquoted_e_tag(meta), &meta.last_modified.timestamp().to_string(), &meta.size.to_string()])[..16]
        .to_owned()
}

fn get_unquoted_e_tag(meta: &ObjectMeta) -> &str {
    meta.e_tag.as_deref().unwrap_or_default().trim_start_matches("W/").trim_matches('"')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_metadata(e_tag: &str, time: &str, version: Option<&str>) -> ObjectMeta {
        let (e_tag, version) = (Some(e_tag.to_owned()), version.map(str::to_owned));
        ObjectMeta { location: "a.csv".into(), last_modified: time.parse().unwrap(), size: 3, e_tag, version }
    }

    #[test]
    fn computes_same_version_hash_from_listing_and_head() {
        let head = ObjectVersion::new(
            "a.csv",
            build_metadata("\"0x8D\"", "2024-01-02T03:04:05Z", Some("17")),
            true,
            DateTime::UNIX_EPOCH,
        );
        assert_eq!(
            head.version_hash,
            compute_version_hash("a.csv", &build_metadata("0x8D", "2024-01-02T03:04:05.678Z", None))
        );
        assert_eq!(head.version, "17");
    }

    #[test]
    fn keeps_id_when_bucket_versioning_is_enabled() {
        let [before, after] = [None, Some("v1")].map(|version| build_metadata("e", "2024-01-02T03:04:05Z", version));
        assert_eq!(
            ObjectVersion::new("a.csv", before, false, DateTime::UNIX_EPOCH).compute_id(),
            ObjectVersion::new("a.csv", after, false, DateTime::UNIX_EPOCH).compute_id()
        );
    }
}
