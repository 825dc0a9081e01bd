//! The stored forms of a receipt and of a refusal report.

use serde::{Deserialize, Serialize};
use snowchute_model::InvalidRow;

/// The status that a receipt records. It is stored as the suffix of the receipt's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReceiptState {
    /// The attempt with this token started. The receipt is removed when it ends, so one that remains indicates a crash.
    Attempted(String),
    /// The attempt with this token had a function's full timeout and did not finish.
    TimedOut(String),
    /// The last attempt on any version failed for a reason other than its data. It is stored under
    /// [`ANY_VERSION_HASH`].
    Failed,
    /// Refused under this [fingerprint](crate::Project::compute_fingerprint).
    Refused(String),
    /// The source has a member or sheet for this table. The receipt remains whether or not it loads.
    Routed,
    /// Submitted to Snowpipe, and not yet confirmed.
    Submitted,
    /// Loaded or extracted.
    Loaded,
    /// Unloaded by the user. The version is not loaded again automatically.
    Unloaded,
}

/// Replaces the fingerprint in a refusal that a function's time or memory limit caused.
pub const FUNCTION_LIMITS: &str = "function";

/// The version hash of a receipt that applies to every version of a name.
pub const ANY_VERSION_HASH: &str = "any";

/// The version hash of an object with an invalid key, whose version cannot be requested.
pub(crate) const INVALID_KEY_VERSION_HASH: &str = "odd";

impl ReceiptState {
    pub(super) fn to_key_suffix(&self) -> String {
        match self {
            Self::Attempted(token) => format!("attempted.{token}"),
            Self::TimedOut(token) => format!("late.{token}"),
            Self::Refused(fingerprint) => format!("refused.{fingerprint}"),
            Self::Failed => "failed".to_owned(),
            Self::Routed => "routed".to_owned(),
            Self::Submitted => "submitted".to_owned(),
            Self::Loaded => "loaded".to_owned(),
            Self::Unloaded => "unloaded".to_owned(),
        }
    }

    pub(super) fn from_key_suffix(suffix: &str) -> Option<Self> {
        Some(match suffix.split_once('.').unwrap_or((suffix, "")) {
            ("attempted", token) => Self::Attempted(token.to_owned()),
            ("late", token) => Self::TimedOut(token.to_owned()),
            ("refused", fingerprint) => Self::Refused(fingerprint.to_owned()),
            ("failed", "") => Self::Failed,
            ("routed", "") => Self::Routed,
            ("submitted", "") => Self::Submitted,
            ("loaded", "") => Self::Loaded,
            ("unloaded", "") => Self::Unloaded,
            _ => return None,
        })
    }
}

/// The body of a receipt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    pub source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_id: Option<String>,
    /// The number of rows in the source, or of members extracted.
    #[serde(rename = "read")]
    pub read_count: u64,
    pub rejected: u64,
    /// The number of rows that newer rows superseded. It is `None` unless the ledger was queried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded: Option<u64>,
    /// The number of footers and repeated headers, which `read_count` includes.
    #[serde(skip_serializing_if = "is_zero")]
    pub skipped: u64,
    /// The differences between the source's columns and the table's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<String>,
    /// Messages for the user, such as skipped members and columns that were inferred as text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The refusal reason, or the last error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The size of the Parquet files that this process staged. It is logged, and not stored.
    #[serde(skip)]
    pub staged_bytes: u64,
}

impl Receipt {
    /// Creates a receipt for the source `name`, with no counts.
    pub fn from_source_name(name: &str) -> Self {
        Self { source: name.to_owned(), ..Self::default() }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The invalid rows of a refusal. They are user data, so they are stored separately, where `retention` deletes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub source: String,
    #[serde(rename = "bad_rows")]
    pub invalid_rows: Vec<InvalidRow>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trips_stored_suffixes() {
        for suffix in
            ["attempted.1f", "late.1f", "refused.function", "failed", "routed", "submitted", "loaded", "unloaded"]
        {
            assert_eq!(ReceiptState::from_key_suffix(suffix).unwrap().to_key_suffix(), suffix);
        }
        assert_eq!(["", "json", "loaded.1f"].map(ReceiptState::from_key_suffix), [None, None, None]);
    }
}
