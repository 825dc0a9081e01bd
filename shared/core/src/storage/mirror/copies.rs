//! Writes, lists and deletes the copies in one mirror.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use chrono::{DateTime, TimeDelta};

use super::layout::{MIRROR_ENTRIES_PREFIX, MirrorEntry, RemoteVersion};
use crate::Result;
use crate::storage::bucket::Bucket;

/// A download that has not been started or resumed for this long is abandoned.
const ABANDONED_AFTER: TimeDelta = TimeDelta::days(1);

/// The copies of the files of one account on one server. Any number of processes may use it concurrently.
#[derive(Clone)]
pub struct Mirror {
    pub(super) work_bucket: Bucket,
    id: String,
}

impl Mirror {
    pub fn new(work_bucket: &Bucket, id: &str) -> Self {
        Self { work_bucket: work_bucket.clone(), id: id.to_owned() }
    }

    /// Returns the current entry of each file whose name starts with `prefix`, which is empty or ends with a slash.
    pub async fn list_entries(&self, prefix: &str) -> Result<BTreeMap<String, MirrorEntry>> {
        let mut entries = self.list_all_entries(prefix).await?;
        entries.sort();
        Ok(entries.into_iter().map(|entry| (entry.version.name.clone(), entry)).collect())
    }

    pub async fn find_entry(&self, name: &str) -> Result<Option<MirrorEntry>> {
        Ok(self.list_entries(&format!("{name}/")).await?.remove(name))
    }

    /// Returns the name of the file that the work bucket object at `key` adds to this mirror, if it is such an entry.
    pub fn parse_entry_name(&self, key: &str) -> Option<String> {
        let entry = MirrorEntry::from_key(key.strip_prefix(&self.get_entries_prefix())?, DateTime::UNIX_EPOCH)?;
        (!entry.is_deleted).then_some(entry.version.name)
    }

    async fn list_all_entries(&self, prefix: &str) -> Result<Vec<MirrorEntry>> {
        let root = self.get_entries_prefix();
        let objects = self.work_bucket.list_objects(&format!("{root}{prefix}")).await?;
        Ok(objects.iter().filter_map(|object| MirrorEntry::from_key(&object.key[root.len()..], object.time)).collect())
    }

    /// Records that `version` is being downloaded, and returns the indexes of its stored segments. It must precede the
    /// first segment of a download that may be abandoned.
    pub async fn start_copy(&self, version: &RemoteVersion) -> Result<HashSet<u64>> {
        self.work_bucket.put_json(&self.format_download_key(version), version).await?;
        let prefix = self.format_segments_prefix(version);
        let segments = self.work_bucket.list_objects(&prefix).await?;
        Ok(segments.iter().filter_map(|segment| segment.key[prefix.len()..].parse().ok()).collect())
    }

    pub async fn write_segment(&self, version: &RemoteVersion, index: u64, bytes: Bytes) -> Result<()> {
        self.work_bucket.put_object(&self.format_segment_key(version, index), bytes).await
    }

    /// Makes `version`, whose segments are all stored, the file's current version, and deletes the earlier ones.
    pub async fn publish_copy(&self, version: &RemoteVersion) -> Result<()> {
        let mut outdated = self.list_all_entries(&format!("{}/", version.name)).await?;
        outdated.retain(|entry| entry.version.name == version.name);
        outdated.sort();
        if outdated.pop_if(|current| current.version == *version && !current.is_deleted).is_none() {
            let sequence = outdated.last().map_or(0, |previous| previous.sequence + 1);
            let stored_at = self.work_bucket.get_clock().get_time();
            self.write_entry(&MirrorEntry { sequence, version: version.clone(), is_deleted: false, stored_at }).await?;
        }
        for entry in outdated {
            if entry.version != *version {
                self.delete_segments(&entry.version).await?;
            }
            self.work_bucket.delete_object(&self.format_entry_key(&entry)).await?;
        }
        Ok(())
    }

    /// Deletes the content of the copy. It is idempotent.
    pub async fn delete_copy(&self, entry: &MirrorEntry) -> Result<()> {
        self.delete_segments(&entry.version).await?;
        self.write_entry(&MirrorEntry { is_deleted: true, ..entry.clone() }).await
    }

    /// Deletes the segments of downloads that were never published, as when their file changed meanwhile.
    pub async fn delete_abandoned_copies(&self) -> Result<()> {
        let cutoff = self.work_bucket.get_clock().get_time() - ABANDONED_AFTER;
        let downloads = self.work_bucket.list_objects(&self.get_downloads_prefix()).await?;
        for download in downloads.iter().filter(|download| download.time < cutoff) {
            if let Some(version) = self.work_bucket.get_json::<RemoteVersion>(&download.key).await? {
                let entry = self.find_entry(&version.name).await?;
                if entry.is_none_or(|entry| entry.version != version || entry.is_deleted) {
                    self.delete_segments(&version).await?;
                }
            }
            self.work_bucket.delete_object(&download.key).await?;
        }
        Ok(())
    }

    /// The body is informational. It is not empty, because some clouds raise no event for an empty object.
    async fn write_entry(&self, entry: &MirrorEntry) -> Result<()> {
        self.work_bucket.create_json(&self.format_entry_key(entry), &entry.version).await.map(drop)
    }

    async fn delete_segments(&self, version: &RemoteVersion) -> Result<()> {
        self.work_bucket.delete_prefix(&self.format_segments_prefix(version)).await
    }

    /// Returns the work bucket prefix for the state of fetches into this mirror.
    pub fn get_state_prefix(&self) -> String {
        format!("fetches/sftp/v1/{}/", self.id)
    }

    pub(super) fn get_entries_prefix(&self) -> String {
        format!("{MIRROR_ENTRIES_PREFIX}{}/", self.id)
    }

    fn format_entry_key(&self, entry: &MirrorEntry) -> String {
        format!("{}{}", self.get_entries_prefix(), entry.format_key())
    }

    fn get_downloads_prefix(&self) -> String {
        format!("{}downloads/", self.get_state_prefix())
    }

    fn format_download_key(&self, version: &RemoteVersion) -> String {
        format!("{}{}", self.get_downloads_prefix(), version.format_copy_id())
    }

    fn format_segments_prefix(&self, version: &RemoteVersion) -> String {
        format!("responses/sftp/v1/{}/{}/", self.id, version.format_copy_id())
    }

    pub(super) fn format_segment_key(&self, version: &RemoteVersion, index: u64) -> String {
        format!("{}{index}", self.format_segments_prefix(version))
    }
}
