//! The completion marker of an extraction, which lists the members that were written.

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExtractionMarker {
    pub source: String,
    pub version: String,
    pub members: Vec<ExtractedMember>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExtractedMember {
    /// The path relative to the marker's directory.
    pub path: String,
    pub size: u64,
}
