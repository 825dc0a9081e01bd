//! Converts a source to Parquet in the work bucket, within the process's memory budget.

mod conversion;
mod decrypted;
mod hashing_blob;
mod opened_source;
mod output;
mod request_keys;
mod route_scan;
mod stager;

pub use decrypted::format_decrypted_directory;
pub use opened_source::OpenedSource;
pub use snowchute_config::object_keys::STAGING_PREFIX;
pub use stager::{Stager, restrict_widening};
