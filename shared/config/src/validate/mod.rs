//! The validation rules that involve more than one config key. Each function returns the first error.

mod child_tables;
mod config;
mod fetch;
mod fetch_templates;
mod fixed_width;
mod glob_intersection;
mod overlap;
mod pipeline;
mod routing;
mod sftp;
mod shared_table;
mod snowflake;
mod transforms;
mod write_mode;

pub use config::validate_config;
pub use overlap::list_extractions_in_order;
pub use pipeline::validate_pipeline;
pub use shared_table::{REJECTS_SUFFIX, check_command_pipeline};
