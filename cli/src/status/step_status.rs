//! The status of a load or extraction step, and its text format.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use snowchute_core::Result;
use snowchute_core::receipts::{Receipt, ReceiptState, ReceiptSummary, SourceReceipts, hash_source_name};
use snowchute_core::sweep::SourceInventory;

use super::source_reader::SourceVersion;
use super::source_status::{SourceState, SourceStatus};
use super::step::{PipelineStep, StepKind};
use crate::console::format_count;

const MAX_CONCURRENT_READS: usize = 16;
/// Limits the search for the last load, which skips fetches without new data and loads of other pipelines.
const MAX_RECEIPT_READS: usize = 500;

/// The status of one step. The counts cover the sources that are currently in the bucket.
#[derive(Default, Serialize)]
pub struct StepStatus {
    destination: String,
    done: u64,
    submitted: u64,
    pending: u64,
    pub(super) stalled: u64,
    pub(super) failed: u64,
    pub(super) refused: u64,
    unloaded: u64,
    last: Option<SourceStatus>,
    /// The reasons why the pipeline violates `freshness`, one on each line.
    pub(super) overdue: Option<String>,
    /// The refused, failed, stalled and pending sources, in that order, up to the limit.
    pub sources: Vec<SourceStatus>,
    /// If `table` has placeholders, the status of each table. Their `sources` are in the list above.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tables: Vec<StepStatus>,
}

impl PipelineStep {
    /// Counts the sources by state, and reads the receipts of at most `limit` incomplete sources.
    pub async fn read_step_status(&self, inventory: &SourceInventory, limit: usize) -> Result<StepStatus> {
        let no_receipts = SourceReceipts::default();
        let mut status = StepStatus { destination: self.destination.clone(), ..StepStatus::default() };
        let mut incomplete_sources = Vec::new();
        for source in inventory.sources.iter().map(SourceVersion::from_listing) {
            let source_receipts = inventory.receipts.get_source_receipts(source.name).unwrap_or(&no_receipts);
            let state = self.get_source_state(source, source_receipts);
            *status.get_counter(state) += 1;
            let priority = get_priority(state);
            incomplete_sources.extend((priority > 0).then_some((priority, source, source_receipts)));
        }
        incomplete_sources.sort_by_key(|(priority, source, _)| Reverse((*priority, source.time)));
        let reads = stream::iter(incomplete_sources)
            .take(limit)
            .map(|(_, source, source_receipts)| self.read_version_status(source, source_receipts));
        status.sources = reads.buffered(MAX_CONCURRENT_READS).try_collect().await?;
        if !matches!(self.kind, StepKind::Route(_)) {
            status.last = self.find_last_completed(inventory).await?;
        }
        Ok(status)
    }

    /// Returns the latest load or extraction, even if its source has since been deleted.
    async fn find_last_completed(&self, inventory: &SourceInventory) -> Result<Option<SourceStatus>> {
        let existing_hashes: HashSet<String> =
            inventory.sources.iter().map(|source| hash_source_name(&source.key)).collect();
        let mut summaries: Vec<(&str, &ReceiptSummary)> = inventory
            .receipts
            .iter_receipts()
            .filter(|(_, summary)| matches!(summary.state, ReceiptState::Loaded | ReceiptState::Submitted))
            .collect();
        summaries.sort_by_key(|(_, summary)| Reverse(summary.time));
        let candidates = summaries
            .iter()
            .enumerate()
            .filter(|(index, (hash, _))| *index < MAX_CONCURRENT_READS || existing_hashes.contains(*hash));
        let reads = stream::iter(candidates.take(MAX_RECEIPT_READS)).map(|(_, (hash, summary))| async move {
            self.receipts.read_receipt(hash, summary).await.map(|receipt| (receipt, summary))
        });
        let mut receipts = reads.buffered(MAX_CONCURRENT_READS);
        while let Some((receipt, summary)) = receipts.try_next().await? {
            let has_output = |receipt: &Receipt| receipt.load_id.is_some() || self.is_extraction();
            if let Some(receipt) = receipt.filter(|receipt| has_output(receipt) && self.matches_source(&receipt.source))
            {
                let source = SourceVersion::from_receipt(&receipt.source, summary);
                return self.read_version_status(source, &SourceReceipts(vec![(*summary).clone()])).await.map(Some);
            }
        }
        Ok(None)
    }
}

/// Returns the rank of `state` in the list of incomplete sources, or 0 if it is not listed.
fn get_priority(state: SourceState) -> usize {
    let listed_states = [SourceState::Pending, SourceState::Stalled, SourceState::Failed, SourceState::Refused];
    listed_states.iter().position(|listed| *listed == state).map_or(0, |index| index + 1)
}

impl StepStatus {
    /// Adds the statuses of its `tables` to that of a routing step, and keeps at most `limit` incomplete sources.
    pub(super) fn add_tables(mut self, mut tables: Vec<Self>, limit: usize) -> Self {
        use SourceState::{Failed, Loaded, Pending, Refused, Stalled, Submitted, Unloaded};
        for table in &mut tables {
            for state in [Loaded, Submitted, Pending, Stalled, Failed, Refused, Unloaded] {
                *self.get_counter(state) += *table.get_counter(state);
            }
            self.sources.append(&mut table.sources);
        }
        self.sources.sort_by_key(|source| Reverse((get_priority(source.state), source.time)));
        self.sources.truncate(limit);
        let last = tables.iter().filter_map(|table| table.last.as_ref()).max_by_key(|last| last.time).cloned();
        Self { last, tables, ..self }
    }

    fn get_counter(&mut self, state: SourceState) -> &mut u64 {
        match state {
            SourceState::Refused => &mut self.refused,
            SourceState::Failed => &mut self.failed,
            SourceState::Stalled => &mut self.stalled,
            SourceState::Pending => &mut self.pending,
            SourceState::Submitted => &mut self.submitted,
            SourceState::Unloaded => &mut self.unloaded,
            SourceState::Loaded | SourceState::Extracted | SourceState::Skipped | SourceState::Missing => {
                &mut self.done
            }
        }
    }

    pub(super) fn write_summary(&self, f: &mut fmt::Formatter, noun: &str, verb: &str) -> fmt::Result {
        write!(f, "\n  {} {verb}", format_count(self.done, noun))?;
        if !self.tables.is_empty() {
            write!(f, " into {}", format_count(self.tables.len() as u64, "table"))?;
        }
        let counts = [
            (self.submitted, "with Snowpipe"),
            (self.pending, "pending"),
            (self.stalled, "stalled"),
            (self.failed, "failed"),
            (self.refused, "refused"),
            (self.unloaded, "unloaded"),
        ];
        for (count, label) in counts.iter().filter(|(count, _)| *count > 0) {
            write!(f, ", {count} {label}")?;
        }
        self.last.iter().try_for_each(|last| write!(f, "\n  last {last}"))?;
        self.overdue
            .iter()
            .flat_map(|reasons| reasons.lines())
            .try_for_each(|reason| write!(f, "\n  overdue: {reason}"))?;
        self.sources.iter().try_for_each(|source| write!(f, "\n  {source}"))?;
        match self.refused + self.failed + self.stalled + self.pending - self.sources.len() as u64 {
            0 => Ok(()),
            omitted_count => write!(f, "\n  and {omitted_count} more, which `--limit` shows"),
        }
    }
}
