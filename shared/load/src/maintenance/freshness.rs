//! Checks a pipeline's `freshness`, as a whole or for each value of `freshness_by`.

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use snowchute_config::{ConfigDuration, Pipeline};
use snowchute_core::receipts::{ReceiptState, ReceiptSummary, hash_source_name};
use snowchute_core::sweep::SourceInventory;
use snowchute_core::{Project, Result, hash_parts};
use snowchute_model::quote_prefix;

use crate::routing::TableInventory;

const FORMAT_VERSION: u64 = 1;
const MAX_CONCURRENT_READS: usize = 32;
/// Limits the first check of a table, which reads the receipts of its deleted sources, the newest first.
const MAX_RECEIPT_READS: usize = 10_000;
/// Covers the time between a listing and its check, and the difference between clocks.
const CHECKPOINT_OVERLAP: TimeDelta = TimeDelta::hours(1);

/// The newest loaded source of a pipeline, or of one value of `freshness_by`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Arrival {
    time: DateTime<Utc>,
    source: Option<String>,
}

/// The arrivals that earlier checks found. A value must stay overdue after a lifecycle rule has deleted its files.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Checkpoint {
    format: u64,
    /// The receipts before this time are accounted for.
    checked_until: DateTime<Utc>,
    arrivals: BTreeMap<String, Arrival>,
    /// The time of the newest receipt of each value. An earlier one is accounted for, with its source's own time.
    receipt_times: BTreeMap<String, DateTime<Utc>>,
}

/// A violation of `freshness`.
pub struct Violation {
    /// The capture and its value, as `name=value`.
    capture: Option<String>,
    newest: Option<Arrival>,
    pub reason: String,
}

impl Violation {
    /// Returns `None` unless `newest` violates the `freshness` of `pipeline` at the time `now`.
    fn new(pipeline: &Pipeline, value: Option<&str>, newest: Option<&Arrival>, now: DateTime<Utc>) -> Option<Self> {
        let (freshness, capture) = (pipeline.freshness?, pipeline.freshness_by.as_ref().zip(value));
        let scope = capture.map(|(name, value)| format!(" for {name} {}", quote_prefix(value.as_bytes())));
        let scope = scope.unwrap_or_default();
        let cause = match newest.map(|newest| now - newest.time) {
            Some(age) if age <= freshness.0 => return None,
            Some(age) => format!("the newest loaded source{scope} is {} old", ConfigDuration(age).truncate_to_unit()),
            None => format!("nothing has been loaded{scope}"),
        };
        let capture = capture.map(|(name, value)| format!("{name}={value}"));
        Some(Self { capture, newest: newest.cloned(), reason: format!("{cause}, and `freshness` is {freshness}") })
    }

    /// Logs the `overdue` alert. Its fields change only when a newer source loads.
    pub fn log_alert(&self, pipeline: &Pipeline) {
        let (pipeline, capture) = (&pipeline.name, &self.capture);
        let source = self.newest.as_ref().and_then(|newest| newest.source.as_ref());
        let newest_time = self.newest.as_ref().map(|newest| newest.time.to_rfc3339_opts(SecondsFormat::Secs, true));
        tracing::error!(event = "overdue", pipeline, capture, source, newest_time, "{}", self.reason);
    }
}

/// Returns the violation of `freshness` by the sources of all `inventories` together, if there is one.
pub fn check_freshness<'a>(
    pipeline: &Pipeline,
    inventories: impl IntoIterator<Item = &'a SourceInventory>,
    now: DateTime<Utc>,
) -> Option<Violation> {
    pipeline.freshness?;
    let find_newest = |inventory: &SourceInventory| {
        let is_loaded = |source: &&_| inventory.find_final_receipt(source, "").is_some_and(is_delivered);
        let listed = inventory.sources.iter().rfind(is_loaded);
        // If the sender or a lifecycle rule deletes loaded files, only their receipts record them.
        listed.map(|source| Arrival { time: source.time, source: Some(source.key.clone()) }).or_else(|| {
            let receipts = inventory.receipts.iter_receipts().map(|(_, receipt)| receipt);
            let time = receipts.filter(|receipt| is_delivered(receipt)).map(|receipt| receipt.time).max()?;
            Some(Arrival { time, source: None })
        })
    };
    Violation::new(pipeline, None, inventories.into_iter().filter_map(find_newest).max().as_ref(), now)
}

fn is_delivered(receipt: &ReceiptSummary) -> bool {
    matches!(receipt.state, ReceiptState::Loaded | ReceiptState::Submitted)
}

/// The freshness of the tables of one pipeline.
pub struct FreshnessCheck<'a> {
    project: &'a Project,
    pipeline: &'a Pipeline,
    tables: &'a [TableInventory],
    now: DateTime<Utc>,
    arrivals: BTreeMap<String, Arrival>,
    receipt_times: BTreeMap<String, DateTime<Utc>>,
    /// The time of the oldest source of each value that is not loaded.
    first_pending_times: BTreeMap<String, DateTime<Utc>>,
}

impl<'a> FreshnessCheck<'a> {
    /// Finds the newest source of each value of `freshness_by`. Without that option, it sends no request.
    pub async fn read_arrivals(
        project: &'a Project,
        pipeline: &'a Pipeline,
        tables: &'a [TableInventory],
    ) -> Result<Self> {
        let (arrivals, receipt_times, first_pending_times) = Default::default();
        let mut check = Self {
            project,
            pipeline,
            tables,
            now: project.clock.get_time(),
            arrivals,
            receipt_times,
            first_pending_times,
        };
        let Some(key) = check.format_checkpoint_key() else { return Ok(check) };
        let checkpoint: Checkpoint =
            project.work_bucket.get_versioned_json(&key, FORMAT_VERSION).await?.unwrap_or_default();
        (check.arrivals, check.receipt_times) = (checkpoint.arrivals.clone(), checkpoint.receipt_times.clone());
        for table in tables {
            check.add_listed_sources(table);
            check.add_deleted_sources(table, &checkpoint).await?;
        }
        Ok(check)
    }

    pub fn list_violations(&self) -> Vec<Violation> {
        let Self { pipeline, now, arrivals, .. } = self;
        let Some(freshness) = pipeline.freshness.filter(|_| !arrivals.is_empty()) else {
            return Vec::from_iter(check_freshness(pipeline, self.tables.iter().map(|table| &table.inventory), *now));
        };
        let pending = self.first_pending_times.iter();
        let never_loaded =
            pending.filter(|(value, time)| !arrivals.contains_key(*value) && *now - **time > freshness.0);
        let loaded = arrivals.iter().map(|(value, newest)| (value, Some(newest)));
        let values = loaded.chain(never_loaded.map(|(value, _)| (value, None)));
        let expected = values.filter(|(value, _)| !pipeline.freshness_except.contains(value));
        expected.filter_map(|(value, newest)| Violation::new(pipeline, Some(value), newest, *now)).collect()
    }

    /// If two checks race, the older checkpoint can prevail. The next check then reads the receipts since its time.
    pub async fn save_checkpoint(self) -> Result<()> {
        let Some(key) = self.format_checkpoint_key() else { return Ok(()) };
        let checked_until = self.now - CHECKPOINT_OVERLAP;
        let checkpoint = Checkpoint {
            format: FORMAT_VERSION,
            checked_until,
            arrivals: self.arrivals,
            receipt_times: self.receipt_times,
        };
        self.project.work_bucket.put_json(&key, &checkpoint).await
    }

    fn format_checkpoint_key(&self) -> Option<String> {
        let Pipeline { name, freshness_by, .. } = self.pipeline;
        let glob = self.pipeline.get_glob().map_or("", |glob| glob.as_str());
        Some(format!("freshness/v1/{}.json", hash_parts(&[name, freshness_by.as_ref()?, glob])))
    }

    fn add_listed_sources(&mut self, table: &TableInventory) {
        for source in &table.inventory.sources {
            let Some(value) = find_value(table, &source.key) else { continue };
            match table.inventory.find_final_receipt(source, "") {
                Some(receipt) if is_delivered(receipt) => {
                    self.add_arrival(value, source.key.clone(), source.time, receipt.time)
                }
                Some(ReceiptSummary { state: ReceiptState::Unloaded, .. }) => {}
                _ => drop(self.first_pending_times.entry(value).or_insert(source.time)),
            }
        }
    }

    /// Adds the sources that were loaded since `checkpoint` and are no longer listed. Only the body of a
    /// receipt has its source's name.
    async fn add_deleted_sources(&mut self, table: &TableInventory, checkpoint: &Checkpoint) -> Result<()> {
        let TableInventory { loader, inventory } = table;
        let listed: HashSet<String> = inventory.sources.iter().map(|source| hash_source_name(&source.key)).collect();
        let mut summaries = Vec::from_iter(inventory.receipts.iter_receipts());
        summaries.retain(|(name_hash, summary)| {
            is_delivered(summary) && summary.time >= checkpoint.checked_until && !listed.contains(*name_hash)
        });
        summaries.sort_by_key(|(_, summary)| std::cmp::Reverse(summary.time));
        let reads = summaries.into_iter().take(MAX_RECEIPT_READS).map(|(name_hash, summary)| {
            loader.receipts.read_receipt(name_hash, summary).map(|result| Ok((result?, summary.time))).boxed()
        });
        let receipts: Result<Vec<_>> =
            stream::iter(Vec::from_iter(reads)).buffered(MAX_CONCURRENT_READS).try_collect().await;
        for (receipt, time) in receipts?.into_iter().filter_map(|(receipt, time)| Some((receipt?, time))) {
            let value = find_value(table, &receipt.source).filter(|_| loader.pipeline.matches_key(&receipt.source));
            if let Some(value) = value.filter(|value| checkpoint.receipt_times.get(value) < Some(&time)) {
                self.add_arrival(value, receipt.source, time, time);
            }
        }
        Ok(())
    }

    fn add_arrival(&mut self, value: String, source: String, time: DateTime<Utc>, receipt_time: DateTime<Utc>) {
        let newest_receipt_time = self.receipt_times.entry(value.clone()).or_default();
        *newest_receipt_time = receipt_time.max(*newest_receipt_time);
        let arrival = Arrival { time, source: Some(source) };
        if self.arrivals.get(&value).is_none_or(|newest| *newest < arrival) {
            self.arrivals.insert(value, arrival);
        }
    }
}

/// Returns the value of `freshness_by` for the source `name` of `table`.
fn find_value(table: &TableInventory, name: &str) -> Option<String> {
    let pipeline = &table.loader.pipeline;
    let capture = pipeline.freshness_by.as_ref()?;
    let find_in_path = || pipeline.extract_path_captures(name)?.into_iter().find(|(name, _)| name == capture);
    pipeline.reader.route.find_value(capture).map(str::to_owned).or_else(|| Some(find_in_path()?.1))
}
