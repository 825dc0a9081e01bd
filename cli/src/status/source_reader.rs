//! Derives the status of one source from its receipts.

use chrono::{DateTime, SubsecRound, Utc};
use snowchute_core::directory::find_source;
use snowchute_core::receipts::{Receipt, ReceiptState, ReceiptSummary, SourceReceipts, hash_source_name};
use snowchute_core::storage::ObjectInfo;
use snowchute_core::{ObjectVersion, Result};

use super::source_status::{SourceState, SourceStatus};
use super::step::{PipelineStep, StepKind};
use super::time::{format_time, is_late};
use crate::console::format_count;
use crate::progress::{count_loaded_rows, describe_rows};

/// Identifies one version of a source, which may since have been deleted.
#[derive(Clone, Copy)]
pub struct SourceVersion<'a> {
    pub name: &'a str,
    pub version_hash: &'a str,
    pub time: DateTime<Utc>,
}

impl<'a> SourceVersion<'a> {
    pub fn from_listing(object: &'a ObjectInfo) -> Self {
        Self { name: &object.key, version_hash: &object.version_hash, time: object.time }
    }

    pub fn from_receipt(name: &'a str, summary: &'a ReceiptSummary) -> Self {
        Self { name, version_hash: &summary.version_hash, time: summary.time }
    }
}

impl PipelineStep {
    pub(super) fn get_source_state(&self, source: SourceVersion, receipts: &SourceReceipts) -> SourceState {
        let check_stalled = |state, start_time| {
            let next_sweep = self.sweep_schedule.find_next_slot(start_time);
            let is_stalled = self.pipeline.has_sources() && next_sweep.is_some_and(|slot| is_late(slot, self.now));
            if is_stalled { SourceState::Stalled } else { state }
        };
        match self.find_latest_receipt(receipts, source.version_hash).map(|summary| (&summary.state, summary.time)) {
            Some((ReceiptState::Loaded, _)) if !self.is_extraction() => SourceState::Loaded,
            Some((ReceiptState::Loaded, _)) => SourceState::Extracted,
            Some((ReceiptState::Submitted, time)) => check_stalled(SourceState::Submitted, time),
            Some((ReceiptState::Unloaded, _)) => SourceState::Unloaded,
            Some((ReceiptState::Refused(_), _)) => SourceState::Refused,
            _ if !self.pipeline.is_recent(source.time) => SourceState::Skipped,
            Some((ReceiptState::Failed, _)) => SourceState::Failed,
            _ => check_stalled(SourceState::Pending, source.time),
        }
    }

    /// Reads the receipt that determines the state of `source`, and builds its status.
    pub(super) async fn read_version_status(
        &self,
        source: SourceVersion<'_>,
        receipts: &SourceReceipts,
    ) -> Result<SourceStatus> {
        let summary = self.find_latest_receipt(receipts, source.version_hash);
        let state = self.get_source_state(source, receipts);
        let mut status = self.build_source_status(source.name, source.version_hash, state);
        status.time = Some(summary.map_or(source.time, |summary| summary.time).trunc_subsecs(0));
        let receipt = match summary {
            Some(summary) => {
                self.receipts.read_receipt(&hash_source_name(source.name), summary).await?.unwrap_or_default()
            }
            None => Receipt::default(),
        };
        if summary.is_some_and(|summary| matches!(summary.state, ReceiptState::Loaded | ReceiptState::Submitted)) {
            (status.count, status.rejected) = (Some(count_loaded_rows(&receipt)), receipt.rejected);
            status.count_summary = match self.is_extraction() {
                false => describe_rows(&receipt),
                true => format_count(receipt.read_count, "member"),
            };
        }
        (status.load_id, status.notes) = (receipt.load_id, [receipt.drift, receipt.notes].concat());
        status.reason = receipt.reason.or_else(|| {
            let attempt_count = count_attempts(receipts, source.version_hash);
            self.explain_pending(state, summary.is_some(), attempt_count)
        });
        let is_final = |fingerprint: &String| receipts.find_final_receipt(source.version_hash, fingerprint).is_some();
        if state == SourceState::Refused && self.pipeline.has_sources() && !self.fingerprint.iter().all(is_final) {
            let note =
                "the config has changed since, so `snowchute run` or the first sweep after a deployment retries it";
            status.notes.push(note.to_owned());
        }
        if status.count.is_none() && receipts.has_other_load(source.version_hash) {
            status.notes.push("another version of this name was loaded".to_owned());
        }
        Ok(status)
    }

    /// Returns the status of the current version of `name`, or of its last recorded version if it has been deleted.
    /// `external_version` is the current version of a file outside the pipeline's bucket. Returns `None` if the
    /// source's content was routed only to other tables.
    pub(super) async fn read_source_status(
        &self,
        name: &str,
        external_version: Option<ObjectVersion>,
    ) -> Result<Option<SourceStatus>> {
        let name = &self.pipeline.resolve_source_name(name);
        let receipts = self.receipts.list_source_receipts(name).await?;
        let current = match external_version.filter(|source| source.name == *name) {
            Some(source) => Some(source),
            None => find_source(&self.bucket, &self.pipeline, name).await?,
        };
        let is_routed_here = |receipt: &ReceiptSummary| {
            receipt.state == ReceiptState::Routed
                && current.as_ref().is_none_or(|current| current.version_hash == receipt.version_hash)
        };
        if matches!(self.kind, StepKind::Load(_))
            && !self.pipeline.is_routed_by_path()
            && !receipts.0.iter().any(is_routed_here)
        {
            return Ok(None);
        }
        if let Some(current) = current {
            let source = SourceVersion { name, version_hash: &current.version_hash, time: current.time };
            return self.read_version_status(source, &receipts).await.map(Some);
        }
        let latest_receipts =
            receipts.0.iter().filter_map(|summary| self.find_latest_receipt(&receipts, &summary.version_hash));
        let Some(last_receipt) = latest_receipts.max_by_key(|summary| summary.time) else {
            let reason = Some(format!("it is not in {}, and has no receipt", self.bucket.get_location()));
            return Ok(Some(SourceStatus { reason, ..self.build_source_status(name, "", SourceState::Missing) }));
        };
        let mut status = self.read_version_status(SourceVersion::from_receipt(name, last_receipt), &receipts).await?;
        status.notes.push("the file no longer exists".to_owned());
        Ok(Some(status))
    }

    /// Returns the receipt that determines the state of a version. A refusal applies even if the options have since
    /// changed, because the new options may not be deployed yet.
    fn find_latest_receipt<'a>(
        &self,
        receipts: &'a SourceReceipts,
        version_hash: &'a str,
    ) -> Option<&'a ReceiptSummary> {
        let is_refusal = |summary: &&ReceiptSummary| matches!(summary.state, ReceiptState::Refused(_));
        receipts
            .find_final_receipt(version_hash, self.fingerprint.as_deref().unwrap_or_default())
            .or(receipts.find_failure())
            .or_else(|| receipts.iter_version(version_hash).filter(is_refusal).max_by_key(|summary| summary.time))
    }

    /// Returns why a source has not loaded, or `None` if `state` needs no explanation.
    fn explain_pending(&self, state: SourceState, has_receipt: bool, attempt_count: u64) -> Option<String> {
        use SourceState::{Pending, Skipped, Stalled};
        let next_sweep = format_time(self.sweep_schedule.find_next_slot(self.now)?);
        Some(match state {
            Pending if !self.pipeline.has_sources() => "`snowchute load` has not loaded this version".to_owned(),
            Skipped => "it is older than `since`".to_owned(),
            Stalled if has_receipt => "Snowpipe has not confirmed it; `snowchute run` checks its status".to_owned(),
            Pending | Stalled if attempt_count > 0 => {
                format!("{} started and not finished", format_count(attempt_count, "attempt"))
            }
            Pending | Stalled if let Some(marker) = self.pipeline.get_completion_marker() => {
                format!("it loads once `{marker}` is its newest file; `snowchute run` loads it, or reports the error")
            }
            Stalled => "a sweep should have processed it; `snowchute run` does so, or reports the error".to_owned(),
            Pending if self.pipeline.is_schedule_only() => format!("it waits for its `schedule`, at {next_sweep}"),
            Pending => format!("it waits for its event, the sweep at {next_sweep}, or `snowchute run`"),
            _ => return None,
        })
    }

    fn build_source_status(&self, name: &str, version_hash: &str, state: SourceState) -> SourceStatus {
        SourceStatus {
            source: name.to_owned(),
            pipeline: self.pipeline.name.clone(),
            destination: self.destination.clone(),
            state,
            time: None,
            count: None,
            rejected: 0,
            load_id: None,
            reason: None,
            notes: Vec::new(),
            version_hash: version_hash.to_owned(),
            count_summary: String::new(),
            now: self.bucket.get_clock().get_time(),
        }
    }
}

fn count_attempts(receipts: &SourceReceipts, version_hash: &str) -> u64 {
    let states = receipts.iter_version(version_hash).map(|summary| &summary.state);
    states.filter(|state| matches!(state, ReceiptState::Attempted(_) | ReceiptState::TimedOut(_))).count() as u64
}
