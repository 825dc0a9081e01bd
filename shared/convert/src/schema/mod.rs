//! The schema of a load: its source fields, the columns that they are bound to, and their type inference states.

mod binding;
mod classify;
mod constraints;
mod diagnostics;
mod field;
mod flattened_names;
mod inference;
mod load_schema;
mod locale;
mod locale_inference;
mod locale_selection;
mod path_evidence;
mod physical_type;
mod protected_fields;
mod text_diagnostics;
mod unmatched_names;

pub use constraints::{ColumnConstraints, TypeConstraint, parse_canonical_number};
pub use field::Field;
pub use flattened_names::{check_flattened_names, collect_flattened_objects};
pub use inference::{InferenceState, InferredType, TextFallback};
pub use load_schema::Schema;
pub use path_evidence::PathEvidence;
pub use physical_type::{DECIMAL64_DIGITS, PhysicalType};
pub use protected_fields::PathCheck;
pub use text_diagnostics::TextDiagnostics;
pub use unmatched_names::{check_configured_names, has_only_key_values};
