//! The keys of a mirror's objects. They are stored in buckets, so they must never change.

use std::ops::Range;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use snowchute_config::hash_parts;

/// Entries are under `manifests/`, so that each one raises an event for the loader.
pub const MIRROR_ENTRIES_PREFIX: &str = "manifests/sftp/v1/";
/// A segment is written with one request, and is the most that an interrupted download has to repeat per upload.
pub const SEGMENT_BYTES: u64 = 4 << 20;

/// One version of a remote file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RemoteVersion {
    /// The remote modification time, in Unix seconds.
    pub modified_secs: i64,
    pub size: u64,
    /// The source name.
    pub name: String,
}

impl RemoteVersion {
    pub fn get_modified_time(&self) -> DateTime<Utc> {
        DateTime::from_timestamp_secs(self.modified_secs).unwrap_or_default()
    }

    pub fn count_segments(&self) -> u64 {
        self.size.div_ceil(SEGMENT_BYTES)
    }

    pub fn get_segment_range(&self, index: u64) -> Range<u64> {
        index * SEGMENT_BYTES..self.size.min((index + 1) * SEGMENT_BYTES)
    }

    /// Returns the string that distinguishes the versions of one file. It is also the file's ETag.
    pub(super) fn format_tag(&self) -> String {
        format!("{}-{}", self.modified_secs, self.size)
    }

    pub(super) fn from_tag(name: &str, tag: &str) -> Option<Self> {
        let (modified_secs, size) = tag.rsplit_once('-')?;
        Some(Self { modified_secs: modified_secs.parse().ok()?, size: size.parse().ok()?, name: name.to_owned() })
    }

    /// Returns a key segment that is unique to this version of this file.
    pub(super) fn format_copy_id(&self) -> String {
        format!("{}.{}", hash_parts(&[&self.name]), self.format_tag())
    }
}

/// Records that a version was copied completely. The greatest entry of a name is the current one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MirrorEntry {
    /// Increases with each copy of the file, because a new version can have an earlier modification time.
    pub(super) sequence: u64,
    pub version: RemoteVersion,
    /// Whether the segments were deleted. The entry remains, so that the version is not downloaded again.
    pub is_deleted: bool,
    pub stored_at: DateTime<Utc>,
}

impl MirrorEntry {
    /// Returns the key, relative to the mirror's prefix.
    pub(super) fn format_key(&self) -> String {
        let state = if self.is_deleted { "deleted" } else { "stored" };
        format!("{}/{}.{}.{state}", self.version.name, self.sequence, self.version.format_tag())
    }

    pub(super) fn from_key(key: &str, stored_at: DateTime<Utc>) -> Option<Self> {
        let (name, file_name) = key.rsplit_once('/')?;
        let (sequence, remainder) = file_name.split_once('.')?;
        let (tag, is_deleted) = match remainder.split_once('.')? {
            (tag, "stored") => (tag, false),
            (tag, "deleted") => (tag, true),
            _ => return None,
        };
        Some(Self {
            sequence: sequence.parse().ok()?,
            version: RemoteVersion::from_tag(name, tag)?,
            is_deleted,
            stored_at,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_stored_keys_and_orders_them_by_sequence() {
        let keys = ["a/b.csv/9.1700-3.stored", "a/b.csv/9.1700-3.deleted", "a/b.csv/10.1600-0.stored"];
        let entries = keys.map(|key| MirrorEntry::from_key(key, DateTime::UNIX_EPOCH).unwrap());
        assert!(entries.is_sorted());
        assert_eq!(entries.each_ref().map(MirrorEntry::format_key), keys);
    }
}
