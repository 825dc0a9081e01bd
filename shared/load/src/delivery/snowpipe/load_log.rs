//! The load log, which is Snowpipe's ledger: a sequence of create-only records in the work bucket for each source name.
//!
//! A writer reads the log, decides, and creates the record with the next number. If two writers race, one fails and
//! re-reads.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use snowchute_core::receipts::hash_source_name;
use snowchute_core::storage::Bucket;
use snowchute_core::{Result, check_format};

use crate::ledger::{LedgerEntry, LedgerEntryKind};

/// Version 2 adds optional fields to [`LedgerEntry`].
const FORMAT_VERSION: u32 = 2;
pub const MAX_CONCURRENT_LOG_READS: usize = 32;

/// A load, with the files and pipes that are permanently assigned to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PipeLoad {
    pub entry: LedgerEntry,
    pub files: Vec<PipedFile>,
}

impl From<LedgerEntry> for PipeLoad {
    /// Builds a load that has no files to ingest.
    fn from(entry: LedgerEntry) -> Self {
        Self { entry, files: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PipedFile {
    /// The pipe's name, as `DATABASE.SCHEMA.PIPE`.
    pub pipe: String,
    /// The key that the conversion wrote, which is outside the pipe's prefix.
    #[serde(rename = "held")]
    pub pending_key: String,
    /// The key under the pipe's prefix that the file is copied to.
    #[serde(rename = "ready")]
    pub published_key: String,
}

impl PipedFile {
    /// Returns the file's path relative to the pipe's prefix.
    pub fn get_path(&self) -> &str {
        self.published_key.rsplit('/').next().unwrap_or_default()
    }
}

/// A load id and its new kind. A kind of `None` removes the load.
pub type KindUpdate = (String, Option<LedgerEntryKind>);

/// One atomic change to the loads of a source name.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LoadLogRecord {
    format: u32,
    #[serde(rename = "amends")]
    updates: Vec<KindUpdate>,
    #[serde(rename = "adds")]
    inserts: Vec<PipeLoad>,
}

/// The loads of one source name, with all records applied.
pub struct LoadLog {
    name_hash: String,
    pub loads: Vec<PipeLoad>,
    record_count: usize,
}

impl LoadLog {
    pub fn list_entries(&self) -> Vec<LedgerEntry> {
        self.loads.iter().map(|load| load.entry.clone()).collect()
    }

    /// Returns the load of the source version `source_id`.
    pub fn find_version(&self, source_id: &str) -> Option<&PipeLoad> {
        self.loads.iter().find(|load| load.entry.source_id == source_id)
    }

    fn apply_record(&mut self, record: LoadLogRecord) {
        for (load_id, kind) in record.updates {
            let is_updated = |load: &PipeLoad| load.entry.load_id == load_id;
            match kind {
                Some(kind) => {
                    self.loads.iter_mut().filter(|load| is_updated(load)).for_each(|load| load.entry.kind = kind)
                }
                None => self.loads.retain(|load| !is_updated(load)),
            }
        }
        self.loads.extend(record.inserts);
        self.record_count += 1;
    }
}

/// The load logs of one table.
pub struct LoadLogStore {
    work_bucket: Bucket,
    pub prefix: String,
}

impl LoadLogStore {
    pub fn new(work_bucket: &Bucket, destination: &str) -> Self {
        Self { work_bucket: work_bucket.clone(), prefix: format!("pipes/v1/ledger/{destination}/") }
    }

    pub async fn read_log(&self, source_name: &str) -> Result<LoadLog> {
        self.read_log_by_hash(hash_source_name(source_name)).await
    }

    pub async fn read_log_by_hash(&self, name_hash: String) -> Result<LoadLog> {
        let mut log = LoadLog { name_hash, loads: Vec::new(), record_count: 0 };
        while let Some(record) = self.work_bucket.get_json::<LoadLogRecord>(&self.format_next_key(&log)).await? {
            check_format("a Snowpipe record", record.format.into(), FORMAT_VERSION.into())?;
            log.apply_record(record);
        }
        Ok(log)
    }

    /// Appends a record with `updates` and `new_load`. Returns `false` if the log has grown since `log` was read,
    /// possibly through a retry of this same request.
    pub async fn append_record(
        &self,
        log: &LoadLog,
        updates: Vec<KindUpdate>,
        new_load: Option<PipeLoad>,
    ) -> Result<bool> {
        let mut record = LoadLogRecord { format: FORMAT_VERSION, updates, inserts: Vec::from_iter(new_load) };
        for load in &mut record.inserts {
            load.entry.committed_at = self.work_bucket.get_clock().get_time();
        }
        self.work_bucket.create_json(&self.format_next_key(log), &record).await
    }

    /// Lists the loads of every source name.
    pub async fn list_loads(&self) -> Result<Vec<PipeLoad>> {
        let records = self.work_bucket.list_objects(&self.prefix).await?;
        let hashes = records.iter().filter_map(|record| record.key.strip_suffix("/000000.json")?.rsplit('/').next());
        let hashes: Vec<String> = hashes.map(str::to_owned).collect();
        let logs =
            stream::iter(hashes).map(|hash| self.read_log_by_hash(hash)).buffer_unordered(MAX_CONCURRENT_LOG_READS);
        logs.map_ok(|log| log.loads).try_concat().await
    }

    /// Returns the key of the record that follows those in `log`.
    fn format_next_key(&self, log: &LoadLog) -> String {
        format!("{}{}/{:06}.json", self.prefix, log.name_hash, log.record_count)
    }
}
