//! Stores the id of a submitted export job beside the checkpoints of its run, which deletes it when it succeeds.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use snowchute_core::Result;
use snowchute_core::storage::Bucket;

use crate::state::bucket_lock::BucketLock;

/// The directory of the jobs within the prefix of a run.
pub const JOBS_DIRECTORY: &str = "jobs/";

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SubmittedJob {
    pub id: String,
    pub submitted_at: DateTime<Utc>,
    /// The result may lack a record that changed after this time, so the cursor must not pass it.
    pub cursor_limit: DateTime<Utc>,
}

/// The stored job of one request.
pub struct JobStore<'a> {
    bucket: &'a Bucket,
    key_prefix: String,
}

impl<'a> JobStore<'a> {
    pub fn new(bucket: &'a Bucket, run_prefix: &str, submission_id: &str) -> Self {
        Self { bucket, key_prefix: format!("{run_prefix}{JOBS_DIRECTORY}{submission_id}") }
    }

    /// Waits for the lock under which the job is submitted.
    pub async fn acquire_lock(&self) -> Result<BucketLock<'a>> {
        BucketLock::acquire_lock(self.bucket, &format!("{}/locks/", self.key_prefix)).await
    }

    pub async fn read_job(&self) -> Result<Option<SubmittedJob>> {
        self.bucket.get_json(&self.get_job_key()).await
    }

    pub async fn write_job(&self, job: &SubmittedJob) -> Result<()> {
        self.bucket.put_json(&self.get_job_key(), job).await
    }

    /// Deletes `job`, unless another process has already replaced it.
    pub async fn delete_job(&self, job: &SubmittedJob) -> Result<()> {
        match self.read_job().await? {
            Some(stored) if stored.id == job.id => self.bucket.delete_object(&self.get_job_key()).await,
            _ => Ok(()),
        }
    }

    fn get_job_key(&self) -> String {
        format!("{}/job.json", self.key_prefix)
    }
}
