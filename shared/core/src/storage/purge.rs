//! Deletes a prefix together with the incomplete files that a listing omits.

use std::io::ErrorKind;

use snowchute_config::Location;

use super::bucket::Bucket;
use crate::Result;

impl Bucket {
    /// Deletes every object under `prefix`, which ends with a slash. In a local directory, it also deletes the temporary
    /// files of unfinished uploads. In a bucket, those are unreadable parts, which a lifecycle rule deletes.
    pub async fn purge_prefix(&self, prefix: &str) -> Result<()> {
        let Location::Directory(directory) = &self.location else { return self.delete_prefix(prefix).await };
        match std::fs::remove_dir_all(directory.join(prefix)) {
            // A concurrent writer's files are that writer's to delete.
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) => {
                Err(self.build_error("delete", prefix, error))
            }
            _ => Ok(()),
        }
    }
}
