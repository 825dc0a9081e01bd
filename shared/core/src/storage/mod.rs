//! One interface to cloud buckets and local directories.

mod azure_delete;
mod blocking_upload;
mod bucket;
mod cli_login;
mod client;
mod download;
mod gcs_encoding;
pub(crate) mod invalid_keys;
mod local_store;
mod mirror;
mod purge;
mod upload;
mod writer_detection;

pub use blocking_upload::{BlockingUpload, BlockingUploader};
pub use bucket::Bucket;
pub use client::CloudSettings;
pub use download::BlockingReadContext;
pub use mirror::{Mirror, MirrorEntry, RemoteVersion};
pub use snowchute_config::Location;
pub use upload::Upload;

pub use crate::source::ObjectInfo;
