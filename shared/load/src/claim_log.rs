//! The claim log, which records the owner of each routed table of one warehouse.
//!
//! It is a sequence of create-only records in the work bucket. A writer reads the log, decides, and creates the record
//! with the next number. If two writers race, one fails and decides again, so a table has one owner and a limit is
//! exact.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use snowchute_config::TableOwner;
use snowchute_core::storage::{Bucket, ObjectInfo};
use snowchute_core::{Error, Result, hash_parts};
use snowchute_warehouse::Warehouse;
use tokio::sync::Mutex;

const FORMAT_VERSION: u64 = 1;
const MAX_CONCURRENT_READS: usize = 64;

/// The owner of each table, by its qualified name.
pub type Claims = BTreeMap<String, TableOwner>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ClaimRecord {
    format: u64,
    /// They override the claims of earlier records.
    claims: Claims,
}

/// The records that this process has read.
#[derive(Default)]
struct LogState {
    claims: Arc<Claims>,
    record_count: usize,
    /// The version hash of the last record. It changes if the log is lost and written again.
    last_version_hash: String,
}

pub struct ClaimLog {
    work_bucket: Bucket,
    prefix: String,
    state: Mutex<LogState>,
}

impl ClaimLog {
    pub fn new(work_bucket: &Bucket, warehouse: &dyn Warehouse) -> Self {
        let prefix = format!("routes/v1/{}/", &hash_parts(&[&warehouse.get_identity()])[..16]);
        Self { work_bucket: work_bucket.clone(), prefix, state: Mutex::default() }
    }

    pub async fn read_claims(&self) -> Result<Arc<Claims>> {
        let mut state = self.state.lock().await;
        self.refresh_state(&mut state).await?;
        Ok(state.claims.clone())
    }

    /// Calls `decide` with the current claims, and records the new claims that it returns. It is called again whenever
    /// another process has appended a record first.
    pub async fn append_claims<T>(&self, mut decide: impl FnMut(&Claims) -> (Claims, T)) -> Result<T> {
        let mut state = self.state.lock().await;
        loop {
            self.refresh_state(&mut state).await?;
            let (claims, decision) = decide(&state.claims);
            let (key, record) = (self.format_key(state.record_count), ClaimRecord { format: FORMAT_VERSION, claims });
            if record.claims.is_empty() || self.work_bucket.create_json(&key, &record).await? {
                return Ok(decision);
            }
        }
    }

    async fn refresh_state(&self, state: &mut LogState) -> Result<()> {
        let listing = self.work_bucket.list_objects(&self.prefix).await?;
        let objects: BTreeMap<&String, &ObjectInfo> = listing.iter().map(|object| (&object.key, object)).collect();
        let find_version_hash = |index: usize| Some(&objects.get(&self.format_key(index))?.version_hash);
        if state.record_count > 0 && find_version_hash(state.record_count - 1) != Some(&state.last_version_hash) {
            *state = LogState::default();
        }
        let new_indices = (state.record_count..).take_while(|index| find_version_hash(*index).is_some());
        let reads = stream::iter(Vec::from_iter(new_indices)).map(|index| self.read_record(index));
        let records: Vec<ClaimRecord> = reads.buffered(MAX_CONCURRENT_READS).try_collect().await?;
        for record in records {
            Arc::make_mut(&mut state.claims).extend(record.claims);
            state.last_version_hash = find_version_hash(state.record_count).cloned().unwrap_or_default();
            state.record_count += 1;
        }
        Ok(())
    }

    async fn read_record(&self, index: usize) -> Result<ClaimRecord> {
        let key = self.format_key(index);
        let record = self.work_bucket.get_versioned_json(&key, FORMAT_VERSION).await?;
        record.ok_or_else(|| Error::Retryable(format!("{key} was deleted while it was being read")))
    }

    fn format_key(&self, index: usize) -> String {
        format!("{}{index:06}.json", self.prefix)
    }
}
