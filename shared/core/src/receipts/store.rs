//! Reads and writes receipts and reports in the work bucket.

use futures::TryStreamExt;
use snowchute_model::InvalidRow;
use snowchute_model::row_data::{redact_row_data, unmark_row_data};

use super::listing::{ReceiptIndex, ReceiptSummary, SourceReceipts, hash_source_name, parse_receipt_key};
use super::receipt::{Receipt, ReceiptState, Report};
use crate::storage::Bucket;
use crate::{Clock, Result};

/// Reads and writes the receipts and reports of one destination. Every write is idempotent.
#[derive(Clone)]
pub struct ReceiptStore {
    work_bucket: Bucket,
    destination: String,
    /// Whether row data is omitted from receipts and reports.
    is_redacted: bool,
}

impl ReceiptStore {
    /// `destination` identifies a table in one warehouse or an extraction location, and must be a valid key segment.
    pub fn new(work_bucket: &Bucket, destination: String) -> Self {
        Self { work_bucket: work_bucket.clone(), destination, is_redacted: false }
    }

    /// If `is_redacted`, the store writes no row data, as the plaintext of an encrypted source requires.
    pub fn with_redaction(self, is_redacted: bool) -> Self {
        Self { is_redacted, ..self }
    }

    fn format_message(&self, message: &str) -> String {
        if self.is_redacted { redact_row_data(message) } else { unmark_row_data(message) }
    }

    pub(crate) fn get_clock(&self) -> &Clock {
        self.work_bucket.get_clock()
    }

    pub async fn list_source_receipts(&self, name: &str) -> Result<SourceReceipts> {
        let objects = self
            .work_bucket
            .list_objects(&format!("{}{}/", self.get_receipts_prefix(), hash_source_name(name)))
            .await?;
        Ok(SourceReceipts(objects.iter().filter_map(parse_receipt_key).map(|(_, receipt)| receipt).collect()))
    }

    pub async fn build_index(&self) -> Result<ReceiptIndex> {
        let (prefix, mut index) = (self.get_receipts_prefix(), ReceiptIndex::default());
        let mut listing = self.work_bucket.stream_objects(&prefix);
        while let Some(object) = listing.try_next().await? {
            if let Some((hash, receipt)) = parse_receipt_key(&object) {
                index.0.entry(hash.to_owned()).or_default().0.push(receipt);
            }
        }
        Ok(index)
    }

    pub async fn write_receipt(&self, version_hash: &str, state: &ReceiptState, receipt: &Receipt) -> Result<()> {
        let (key, mut receipt) =
            (self.format_receipt_key(&hash_source_name(&receipt.source), version_hash, state), receipt.clone());
        receipt.reason.iter_mut().chain(&mut receipt.notes).for_each(|message| *message = self.format_message(message));
        match state {
            // This is the only receipt that is overwritten, so that it holds the last error.
            ReceiptState::Failed => self.work_bucket.put_json(&key, &receipt).await,
            _ => self.work_bucket.create_json(&key, &receipt).await.map(drop),
        }
    }

    pub async fn read_receipt(&self, name_hash: &str, summary: &ReceiptSummary) -> Result<Option<Receipt>> {
        self.work_bucket.get_json(&self.format_receipt_key(name_hash, &summary.version_hash, &summary.state)).await
    }

    pub async fn remove_receipt(&self, name_hash: &str, version_hash: &str, state: &ReceiptState) -> Result<()> {
        if matches!(state, ReceiptState::Refused(_)) {
            self.remove_report(name_hash, version_hash).await?;
        }
        self.work_bucket.delete_object(&self.format_receipt_key(name_hash, version_hash, state)).await
    }

    /// Removes the receipts of every version of `name` for which `predicate` returns `true`.
    pub async fn remove_matching_receipts(
        &self,
        name: &str,
        predicate: impl Fn(&ReceiptSummary) -> bool,
    ) -> Result<()> {
        let mut receipts = self.list_source_receipts(name).await?.0;
        receipts.retain(predicate);
        for receipt in receipts {
            self.remove_receipt(&hash_source_name(name), &receipt.version_hash, &receipt.state).await?;
        }
        Ok(())
    }

    pub async fn write_report(&self, version_hash: &str, report: &Report) -> Result<()> {
        let redact_row =
            |row: &InvalidRow| InvalidRow { reason: redact_row_data(&row.reason), raw: String::new(), ..row.clone() };
        let report = match self.is_redacted {
            true => &Report {
                source: report.source.clone(),
                invalid_rows: report.invalid_rows.iter().map(redact_row).collect(),
            },
            false => report,
        };
        self.work_bucket
            .put_json(&self.format_report_key(&hash_source_name(&report.source), version_hash), report)
            .await
    }

    pub async fn read_report(&self, name_hash: &str, version_hash: &str) -> Result<Option<Report>> {
        self.work_bucket.get_json(&self.format_report_key(name_hash, version_hash)).await
    }

    pub async fn remove_report(&self, name_hash: &str, version_hash: &str) -> Result<()> {
        self.work_bucket.delete_object(&self.format_report_key(name_hash, version_hash)).await
    }

    pub fn get_reports_prefix(&self) -> String {
        format!("reports/v1/{}/", self.destination)
    }

    fn format_report_key(&self, name_hash: &str, version_hash: &str) -> String {
        format!("{}{name_hash}.{version_hash}.json", self.get_reports_prefix())
    }

    pub fn get_receipts_prefix(&self) -> String {
        format!("receipts/v1/{}/", self.destination)
    }

    fn format_receipt_key(&self, name_hash: &str, version_hash: &str, state: &ReceiptState) -> String {
        format!("{}{name_hash}/{version_hash}.{}", self.get_receipts_prefix(), state.to_key_suffix())
    }
}
