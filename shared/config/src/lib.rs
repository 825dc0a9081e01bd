//! Parses `snowchute.toml` once, at startup, into validated types.
//!
//! [`Config::read_file`] deserializes the file into private structs that mirror its keys (`raw_config`,
//! `raw_pipeline`), converts each pipeline into a [`Pipeline`], and applies the rules that involve several keys
//! (`validate`). Other crates receive only the result. They match on [`SourceConfig`] and [`WriteMode`], so the
//! compiler lists every `match` that a new source or write mode must extend.
//!
//! The doc comments of the deserialized types generate the JSON Schema and the reference in `docs/config.md`.

mod account;
mod child_options;
mod columns;
mod config;
mod config_files;
mod connection;
#[cfg(test)]
mod connection_tests;
mod convert_options;
mod deletion;
mod destination;
mod document;
mod error;
mod fetch;
mod hash;
mod hooks;
mod location;
pub mod object_keys;
mod object_matching;
mod one_or_many;
mod parse;
mod pgp;
mod pipeline;
mod policies;
mod raw_config;
mod raw_pipeline;
mod reader_options;
mod routing;
mod scalars;
mod schedule;
mod sections;
mod sftp_source;
mod snowflake;
mod source;
mod suggestion;
mod table_template;
#[cfg(test)]
mod tests;
mod timezone;
mod transforms;
mod validate;
mod write_mode;

pub use account::Account;
pub use columns::ColumnOptions;
pub use config::{Config, FILE_NAME};
pub use config_files::read_self_contained;
pub use connection::Connection;
pub use convert_options::build_convert_options;
pub use deletion::{DeleteCondition, DeleteMarker, Deletion};
pub use destination::SchemaName;
pub use error::ConfigError;
pub use fetch::*;
pub use hash::hash_parts;
pub use hooks::{Fragment, Hook};
pub use location::{Cloud, Location};
pub use pipeline::{ChildTable, Pipeline};
pub use policies::{Delivery, Mode, OnOverwrite, SchemaPolicy};
pub use raw_config::build_json_schema;
pub use routing::{Routing, TableOwner};
pub use scalars::{ConfigDuration, ConfigTimestamp, Encoding, Identifier, SecretName};
pub use schedule::Schedule;
pub use sections::{Alerts, Storage, Sweep};
pub use sftp_source::SftpSource;
pub use snowflake::{ConnectionTarget, Snowflake, is_secure_url};
pub use source::{FetchSource, FileGrouping, FileSource, OtherFeeds, SourceConfig};
pub use table_template::TableTemplate;
pub use timezone::Timezone;
pub use validate::{REJECTS_SUFFIX, check_command_pipeline, list_extractions_in_order};
pub use write_mode::{RowRanking, WriteMode};
