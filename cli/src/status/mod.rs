//! Computes the status of pipelines and sources from listings and receipts, without resuming the warehouse.
//!
//! A [`PipelineStep`] is one operation of a pipeline on its sources: extraction, routing, or loading one table.
//! `--json` prints the status types, so their fields are a public interface.

mod fetch_status;
mod path_status;
mod pipeline_status;
mod source_reader;
mod source_status;
mod step;
mod step_catalog;
mod step_status;
mod time;

pub use path_status::read_path_statuses;
pub use pipeline_status::PipelineStatus;
pub use source_status::{SourceState, SourceStatus};
pub use step::{PipelineStep, StepKind};
pub use step_catalog::StepCatalog;
