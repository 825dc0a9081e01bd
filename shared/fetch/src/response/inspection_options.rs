//! What to extract from a response body, and what to validate.

use std::collections::BTreeMap;

use snowchute_config::{Job, Paging, ScalarList, ScalarString};
use snowchute_model::ReadOptions;

/// The config keys of the same names, from a pipeline or from a `for_each` request.
#[derive(Clone, Copy, Default)]
pub struct InspectionOptions<'a> {
    /// The pipeline's options for parsing the body.
    pub reader: Option<&'a ReadOptions>,
    pub records: Option<&'a String>,
    pub paging: Option<&'a Paging>,
    pub expect: Option<&'a BTreeMap<String, ScalarString>>,
    pub retry_when: Option<&'a BTreeMap<String, ScalarList>>,
    /// Set for the submission and the polls of a job, whose id, status and result links are extracted.
    pub job: Option<&'a Job>,
    pub field: FieldSelection<'a>,
    /// Whether the pipeline excludes or hashes a field, so that no message may quote the body.
    pub has_protected_fields: bool,
}

/// Selects the values to collect from one field of the records.
#[derive(Clone, Copy, Default)]
pub enum FieldSelection<'a> {
    #[default]
    None,
    /// Finds the maximum value, for the incremental cursor.
    Max(&'a String),
    /// Collects every value. Without `field`, the records themselves are the values. Also finds the maximum of
    /// `cursor_field`, if the records have it.
    All { field: Option<&'a String>, cursor_field: Option<&'a String> },
}
