//! Applies `flatten`, `exclude`, the column transforms, and the nested paths and aliases of `from`, and extracts
//! the elements of child tables.
//!
//! Every reader represents a nested value as JSON, so this module works on cells and is independent of the format.
//! `field_tree` decides once for each field what happens to it, and `transformer` applies that to its cells. A field
//! that no option affects bypasses the module, and keeps its fast path.

mod aliases;
mod element_extraction;
mod elements;
mod field_tree;
mod hash;
mod nested_protection;
mod path_rules;
mod transformer;
mod value_transform;

pub use elements::Elements;
pub use field_tree::NodeIndex;
pub use transformer::{ColumnSink, Transformer};
