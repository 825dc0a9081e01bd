//! Receipts as a listing returns them, and the queries that need no receipt body.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use snowchute_config::hash_parts;

use super::receipt::{FUNCTION_LIMITS, ReceiptState};
use crate::source::ObjectInfo;

/// The fields of a receipt that a listing returns.
#[derive(Clone, Debug)]
pub struct ReceiptSummary {
    pub version_hash: String,
    pub state: ReceiptState,
    pub time: DateTime<Utc>,
}

/// The receipts of one source name, for all its versions.
#[derive(Clone, Debug, Default)]
pub struct SourceReceipts(pub Vec<ReceiptSummary>);

impl SourceReceipts {
    /// Returns the receipt of the last error, or `None` if an attempt has finished since.
    pub fn find_failure(&self) -> Option<&ReceiptSummary> {
        self.0.iter().find(|receipt| receipt.state == ReceiptState::Failed)
    }

    pub fn iter_version<'a>(&'a self, version_hash: &'a str) -> impl Iterator<Item = &'a ReceiptSummary> {
        self.0.iter().filter(move |receipt| receipt.version_hash == version_hash)
    }

    /// Returns whether a version other than `version_hash` was loaded.
    pub fn has_other_load(&self, version_hash: &str) -> bool {
        self.0.iter().any(|receipt| receipt.version_hash != version_hash && receipt.state == ReceiptState::Loaded)
    }

    /// Returns the final receipt of a version. In order of precedence, that is `Unloaded`, `Loaded`, `Submitted`, or a
    /// refusal under `fingerprint` or `FUNCTION_LIMITS`.
    pub fn find_final_receipt(&self, version_hash: &str, fingerprint: &str) -> Option<&ReceiptSummary> {
        let refusals = [fingerprint, FUNCTION_LIMITS].map(|cause| ReceiptState::Refused(cause.to_owned()));
        let mut final_states =
            [ReceiptState::Unloaded, ReceiptState::Loaded, ReceiptState::Submitted].into_iter().chain(refusals);
        final_states.find_map(|state| {
            self.0.iter().find(|receipt| receipt.version_hash == version_hash && receipt.state == state)
        })
    }
}

/// All receipts of one destination, by the hash of the source name.
#[derive(Default)]
pub struct ReceiptIndex(pub(super) HashMap<String, SourceReceipts>);

impl ReceiptIndex {
    pub fn get_source_receipts(&self, name: &str) -> Option<&SourceReceipts> {
        self.0.get(&hash_source_name(name))
    }

    /// Iterates over every receipt, with the hash of its source name.
    pub fn iter_receipts(&self) -> impl Iterator<Item = (&str, &ReceiptSummary)> {
        self.0.iter().flat_map(|(hash, history)| history.0.iter().map(move |receipt| (hash.as_str(), receipt)))
    }
}

/// Returns the key segment under which the receipts of the source `name` are stored.
pub fn hash_source_name(name: &str) -> String {
    hash_parts(&[name])
}

/// Returns the source name hash and the receipt, or `None` if `object` is not a receipt.
pub(super) fn parse_receipt_key(object: &ObjectInfo) -> Option<(&str, ReceiptSummary)> {
    let mut parts = object.key.rsplit('/');
    let (version_hash, suffix) = parts.next()?.split_once('.')?;
    Some((
        parts.next()?,
        ReceiptSummary {
            version_hash: version_hash.to_owned(),
            state: ReceiptState::from_key_suffix(suffix)?,
            time: object.time,
        },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_receipts(file_names: &[&str]) -> SourceReceipts {
        let parse_receipt = |file_name| {
            let key = format!("receipts/v1/orders/hash/{file_name}");
            let object = ObjectInfo { key, version_hash: String::new(), time: DateTime::UNIX_EPOCH, size: 0 };
            parse_receipt_key(&object).unwrap().1
        };
        SourceReceipts(file_names.iter().map(parse_receipt).collect())
    }

    fn find_final_state(file_names: &[&str]) -> Option<String> {
        parse_receipts(file_names).find_final_receipt("v1", "current").map(|receipt| receipt.state.to_key_suffix())
    }

    #[test]
    fn ranks_final_receipts_by_precedence() {
        let file_names = ["v1.refused.function", "v1.refused.current", "v1.submitted", "v1.loaded", "v1.unloaded"];
        for (index, file_name) in file_names.iter().enumerate() {
            assert_eq!(find_final_state(&file_names[..=index]).as_deref(), file_name.strip_prefix("v1."));
        }
    }

    #[test]
    fn keeps_version_pending_without_its_own_final_receipt() {
        assert_eq!(
            find_final_state(&["v0.loaded", "v1.refused.previous", "v1.attempted.1f", "v1.late.1f", "any.failed"]),
            None
        );
    }

    #[test]
    fn detects_load_of_another_version() {
        assert!(parse_receipts(&["v0.loaded"]).has_other_load("v1"));
        assert!(!parse_receipts(&["v0.unloaded", "v1.loaded"]).has_other_load("v1"));
    }
}
