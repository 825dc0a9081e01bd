//! Emulates a bucket's event notifications by polling its listing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use snowchute_core::Result;
use snowchute_core::storage::{Bucket, Location};
use snowchute_host::Trigger;

pub struct BucketWatcher {
    bucket: Bucket,
    prefix: &'static str,
    /// Zero for a cloud bucket, whose objects appear atomically. A local file is visible while it is being written.
    debounce: Duration,
    /// The version hash of each object, and the time at which that version was first listed. The time is `None` once
    /// the version is stable.
    versions: HashMap<String, (String, Option<Instant>)>,
    /// The version hashes in the first listing. They are left to the sweep, because most are already loaded.
    initial_versions: Option<HashMap<String, String>>,
}

impl BucketWatcher {
    pub fn new(bucket: &Bucket, prefix: &'static str, debounce: Duration) -> Self {
        let debounce = if bucket.get_location().get_cloud().is_some() { Duration::ZERO } else { debounce };
        Self { bucket: bucket.clone(), prefix, debounce, versions: HashMap::new(), initial_versions: None }
    }

    pub fn get_location(&self) -> &Location {
        self.bucket.get_location()
    }

    /// Returns the keys of the files that changed within the debounce interval.
    pub fn list_unstable_keys(&self) -> impl Iterator<Item = &str> {
        self.versions
            .iter()
            .filter(|(_, (_, changed_at))| changed_at.is_some_and(|changed_at| changed_at.elapsed() < self.debounce))
            .map(|(key, _)| key.as_str())
    }

    /// Returns an event for each new object that has been unchanged for the debounce interval, oldest first.
    pub async fn poll_new_objects(&mut self) -> Result<Vec<Trigger>> {
        let listing = self.bucket.list_objects(self.prefix).await?;
        let collect_versions =
            || listing.iter().map(|object| (object.key.clone(), object.version_hash.clone())).collect();
        let initial_versions = self.initial_versions.get_or_insert_with(collect_versions);
        let (mut previous_versions, mut new_objects) = (std::mem::take(&mut self.versions), Vec::new());
        for object in listing {
            let previous_version =
                previous_versions.remove(&object.key).filter(|(version_hash, _)| *version_hash == object.version_hash);
            let mut changed_at = previous_version.map_or(Some(Instant::now()), |(_, changed_at)| changed_at);
            let is_unchanged = changed_at.is_some_and(|changed_at| changed_at.elapsed() >= self.debounce);
            let is_stable = is_unchanged && !self.bucket.is_being_written(&object.key);
            if is_stable {
                changed_at = None;
            } else if is_unchanged {
                // The sweep cannot load a file that is open for writing, so an event is required after it is closed.
                initial_versions.remove(&object.key);
            }
            if is_stable
                && initial_versions.remove(&object.key).is_none_or(|version_hash| version_hash != object.version_hash)
            {
                new_objects.push((object.time, object.key.clone()));
            }
            self.versions.insert(object.key, (object.version_hash, changed_at));
        }
        new_objects.sort();
        Ok(new_objects.into_iter().map(|(_, key)| self.build_event(&key)).collect())
    }

    fn build_event(&self, key: &str) -> Trigger {
        let (bucket, prefix) = match self.get_location() {
            Location::Directory(path) => (path.file_name().unwrap_or_default().to_string_lossy().into_owned(), ""),
            Location::Bucket { name, prefix, .. } => (name.clone(), prefix.as_str()),
        };
        Trigger::Object { bucket, key: format!("{prefix}{key}") }
    }
}
