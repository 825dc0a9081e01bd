//! A directory as one source, for `multipart`: its files are the parts of one load.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use snowchute_config::object_keys::is_escaped_key;
pub use snowchute_config::object_keys::{ROOT_NAME, get_directory_name, get_prefix, is_directory_name};
use snowchute_config::{Pipeline, hash_parts};

pub use crate::source::Directory;
use crate::source::{ObjectInfo, ObjectVersion};
use crate::storage::Bucket;
use crate::{Error, Result};

/// The ledger stores a hash of each part, in one SQL request.
const MAX_PARTS: usize = 20_000;
const MAX_CONCURRENT_HEADS: usize = 32;

impl Directory {
    /// Returns the version of the directory that was listed at `observed_at`. `prefix` is its key prefix in the bucket.
    pub fn into_version(mut self, prefix: &str, name: &str, observed_at: DateTime<Utc>) -> ObjectVersion {
        let ObjectInfo { version_hash, time, size, .. } = self.summarize_files(name);
        ObjectVersion {
            key: prefix.to_owned(),
            name: name.to_owned(),
            version: version_hash.clone(),
            version_hash,
            time: time.trunc_subsecs(6),
            observed_at,
            size,
            is_overwrite: false,
            directory: Some(Arc::new(self)),
            e_tag: None,
            generation: None,
        }
    }

    /// Returns why the directory must not load yet, if its writer has not marked it as complete.
    pub fn find_waiting_reason(&self, pipeline: &Pipeline) -> Option<String> {
        let marker_name = pipeline.get_completion_marker()?;
        let Some(marker) = &self.marker else { return Some(format!("it has no `{marker_name}` yet")) };
        let newer_part = self.parts.iter().find(|part| part.time > marker.time)?;
        Some(format!("{} is newer than `{marker_name}`, so the marker must be written again", newer_part.key))
    }

    /// Sorts the parts, and returns a listing entry whose version hash changes if any file changes.
    fn summarize_files(&mut self, name: &str) -> ObjectInfo {
        self.parts.sort_by(|left, right| left.key.cmp(&right.key));
        let iter_files = || self.parts.iter().chain(&self.marker);
        let versions: Vec<&str> = iter_files().flat_map(|file| [file.key.as_str(), &file.version_hash]).collect();
        ObjectInfo {
            key: name.to_owned(),
            version_hash: hash_parts(&versions)[..16].to_owned(),
            time: iter_files().map(|file| file.time).max().unwrap_or_default(),
            size: self.parts.iter().map(|part| part.size).sum(),
        }
    }

    fn add_file(&mut self, pipeline: &Pipeline, file: ObjectInfo) {
        if pipeline.is_completion_marker(&file.key) {
            self.marker = Some(file);
        } else {
            self.parts.push(file);
        }
    }
}

/// Returns one entry for each directory that has a part among `files`, which are the pipeline's parts and markers.
pub(crate) fn group_files(pipeline: &Pipeline, files: Vec<ObjectInfo>) -> Vec<ObjectInfo> {
    let (mut directories, mut sources) = (BTreeMap::<String, Directory>::new(), Vec::new());
    for file in files {
        match get_directory_name(&file.key) {
            // Such a directory cannot be listed, so each of its files is refused under its own name.
            name if is_escaped_key(name) => sources.push(file),
            name => directories.entry(name.to_owned()).or_default().add_file(pipeline, file),
        }
    }
    directories.retain(|_, directory| !directory.parts.is_empty());
    sources.extend(directories.iter_mut().map(|(name, directory)| directory.summarize_files(name)));
    sources
}

/// Returns the current version of the pipeline's source called `name`: an object or, with `multipart`, a directory.
pub async fn find_source(bucket: &Bucket, pipeline: &Pipeline, name: &str) -> Result<Option<ObjectVersion>> {
    if !is_directory_name(name) {
        return bucket.head_object(name).await;
    }
    let (prefix, mut directory) = (get_prefix(name), Directory::default());
    let mut files = bucket.stream_objects(prefix);
    while let Some(file) = files.try_next().await? {
        if get_directory_name(&file.key) == name && pipeline.is_part_or_marker(&file.key) {
            directory.add_file(pipeline, file);
        }
    }
    Ok((!directory.parts.is_empty()).then(|| directory.into_version(prefix, name, bucket.get_clock().get_time())))
}

/// Returns the parts of `source`, each pinned to the version that was listed. A single object has none.
pub async fn resolve_parts(bucket: &Bucket, source: &ObjectVersion) -> Result<Vec<ObjectVersion>> {
    let parts = source.directory.as_ref().map(|directory| directory.parts.clone()).unwrap_or_default();
    if parts.len() > MAX_PARTS {
        return Err(Error::new_refusal(format!(
            "{}: it has {} files, and one load can have at most {MAX_PARTS}; divide them among directories",
            source.name,
            parts.len()
        )));
    }
    let resolve_part = |part: ObjectInfo| async move {
        if is_escaped_key(&part.key) {
            return Err(Error::new_refusal(format!("{}: its name has a control character; rename it", part.key)));
        }
        let current = bucket.head_object(&part.key).await?.filter(|current| current.version_hash == part.version_hash);
        let name = format!("{}{}", get_prefix(&source.name), &part.key[source.key.len()..]);
        current.map(|current| ObjectVersion { name, ..current }).ok_or(Error::SourceChanged(part.key))
    };
    stream::iter(parts).map(resolve_part).buffered(MAX_CONCURRENT_HEADS).try_collect().await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_file(key: &str, time_secs: i64) -> ObjectInfo {
        let time = DateTime::from_timestamp_secs(time_secs).unwrap();
        ObjectInfo { key: key.to_owned(), version_hash: time_secs.to_string(), time, size: 1 }
    }

    fn build_version(parts: &[(&str, i64)]) -> ObjectVersion {
        let parts = parts.iter().map(|&(key, time_secs)| build_file(key, time_secs)).collect();
        Directory { parts, marker: None }.into_version("day/", "day/", DateTime::UNIX_EPOCH)
    }

    #[test]
    fn changes_version_with_parts_but_not_with_listing_order() {
        let version = build_version(&[("day/a.csv", 1), ("day/b.csv", 2)]);
        assert_eq!((version.size, version.time.timestamp()), (2, 2));
        assert_eq!(version.compute_id(), build_version(&[("day/b.csv", 2), ("day/a.csv", 1)]).compute_id());
        assert_ne!(version.compute_id(), build_version(&[("day/a.csv", 0), ("day/b.csv", 2)]).compute_id());
        assert_ne!(version.compute_id(), build_version(&[("day/b.csv", 2)]).compute_id());
    }
}
