//! Finds pending sources by comparing a bucket listing with a receipt listing, and processes them.

use futures::{StreamExt, TryStreamExt, stream};
use snowchute_config::object_keys::is_escaped_key;
use snowchute_config::{Pipeline, SourceConfig};

use crate::attempt::{AttemptOutcome, AttemptRunner};
use crate::function_limits::is_receipt_final;
use crate::receipts::{INVALID_KEY_VERSION_HASH, ReceiptIndex, ReceiptState, ReceiptStore, ReceiptSummary};
use crate::storage::{Bucket, ObjectInfo};
use crate::{Error, Result, directory, feeds, manifest};

/// A source with this many unfinished attempts runs last and alone, so that a crash cannot interrupt other sources.
const ISOLATE_AFTER_ATTEMPTS: usize = 2;

/// Lists the objects that `pipeline` matches, or its directories if it sets `multipart`, oldest first.
pub async fn list_sources(bucket: &Bucket, pipeline: &Pipeline) -> Result<Vec<ObjectInfo>> {
    let prefix = pipeline.get_source_prefix();
    let mut sources = Vec::new();
    let mut listing = bucket.stream_objects(&prefix);
    while let Some(mut object) = listing.try_next().await? {
        if let SourceConfig::Fetch(_) = &pipeline.source {
            object.time = manifest::parse_key_slot(&object.key).unwrap_or(object.time);
        }
        if is_escaped_key(&object.key) {
            object.version_hash = INVALID_KEY_VERSION_HASH.to_owned();
        }
        if pipeline.is_part_or_marker(&object.key) && (pipeline.is_multipart() || pipeline.is_recent(object.time)) {
            sources.push(object);
        }
    }
    if pipeline.is_multipart() {
        sources = directory::group_files(pipeline, sources);
        sources.retain(|source| pipeline.is_recent(source.time));
    }
    for object in feeds::list_previous_feeds(bucket, pipeline).await?.into_iter().flat_map(|feed| feed.manifests) {
        let time = manifest::parse_key_slot(&object.key).filter(|slot| pipeline.is_recent(*slot));
        sources.extend(time.map(|time| ObjectInfo { time, ..object }));
    }
    sources.sort_by(|left, right| (left.time, &left.key).cmp(&(right.time, &right.key)));
    Ok(sources)
}

/// The sources of a pipeline and the receipts of its destination.
#[derive(Default)]
pub struct SourceInventory {
    pub sources: Vec<ObjectInfo>,
    pub receipts: ReceiptIndex,
}

impl SourceInventory {
    pub async fn list_inventory(bucket: &Bucket, pipeline: &Pipeline, receipts: &ReceiptStore) -> Result<Self> {
        let (sources, receipts) = futures::try_join!(list_sources(bucket, pipeline), receipts.build_index())?;
        Ok(Self { sources, receipts })
    }

    /// Returns the final receipt of `source`, or `None` if it is pending.
    pub fn find_final_receipt(&self, source: &ObjectInfo, fingerprint: &str) -> Option<&ReceiptSummary> {
        self.receipts.get_source_receipts(&source.key)?.find_final_receipt(&source.version_hash, fingerprint)
    }

    /// Returns whether the version of `source` has a receipt in `state`.
    pub fn has_receipt(&self, source: &ObjectInfo, state: &ReceiptState) -> bool {
        let history = self.receipts.get_source_receipts(&source.key);
        history.is_some_and(|history| history.iter_version(&source.version_hash).any(|receipt| receipt.state == *state))
    }

    /// Iterates over the sources that have no receipt which is final for `runner`.
    pub fn iter_pending<'a>(&'a self, runner: &'a AttemptRunner) -> impl Iterator<Item = &'a ObjectInfo> {
        self.sources.iter().filter(|source| {
            !self
                .find_final_receipt(source, runner.fingerprint)
                .is_some_and(|receipt| is_receipt_final(&receipt.state, runner.deadline.get_execution_mode()))
        })
    }

    /// Calls `process` on the key of each pending source, up to `concurrency` at a time, and passes each result to
    /// `observe`. An error does not stop the other sources; the first one is returned at the end.
    pub async fn process_pending<Task>(
        &self,
        runner: &AttemptRunner<'_>,
        concurrency: usize,
        process: impl Fn(String) -> Task,
        mut observe: impl FnMut(&str, &Result<AttemptOutcome>),
    ) -> Result<()>
    where
        Task: Future<Output = Result<AttemptOutcome>>,
    {
        let mut pending: Vec<_> = self
            .iter_pending(runner)
            .map(|source| (self.count_unfinished_attempts(source), source.key.clone()))
            .collect();
        pending.sort_by_key(|(attempt_count, _)| *attempt_count);
        let failing_sources =
            pending.split_off(pending.partition_point(|(attempt_count, _)| *attempt_count < ISOLATE_AFTER_ATTEMPTS));
        let mut first_error = None;
        for (keys, concurrency) in [(pending, concurrency), (failing_sources, 1)] {
            let tasks = stream::iter(keys).map(|(_, key)| {
                let outcome = process(key.clone());
                async { (key, outcome.await) }
            });
            let mut results = tasks.buffer_unordered(concurrency);
            while let Some((key, result)) = results.next().await {
                if !matches!(result, Err(Error::Cancelled)) {
                    observe(&key, &result);
                }
                first_error = first_error.or(result.err());
            }
        }
        first_error.map_or(Ok(()), Err)
    }

    fn count_unfinished_attempts(&self, source: &ObjectInfo) -> usize {
        let receipts = self
            .receipts
            .get_source_receipts(&source.key)
            .into_iter()
            .flat_map(|history| history.iter_version(&source.version_hash));
        receipts
            .filter(|receipt| matches!(receipt.state, ReceiptState::Attempted(_) | ReceiptState::TimedOut(_)))
            .count()
    }
}
