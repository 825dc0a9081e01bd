//! Receives one response: validates its body, extracts its metadata and stores it.

pub mod body_inspector;
pub mod body_metadata;
pub mod charset;
pub mod csv_counter;
pub mod envelope;
pub mod inspection_options;
pub mod json_scanner;
#[cfg(test)]
mod json_scanner_tests;
pub mod page;
