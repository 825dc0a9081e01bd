//! Iterates over the files in an input. Loading and extracting both read archives through [`unpack_input`].
//!
//! The walker opens nested layers, and detects each by its signature (`container_format`). `member_filter` selects the
//! members, and `size_limit` bounds their decompressed size.

mod blob_reader;
mod container_format;
mod content;
mod member;
mod member_filter;
mod member_path;
mod openpgp;
mod size_limit;
mod spool;
mod tar;
mod verifying_reader;
mod walker;
mod zip;

pub use blob_reader::BlobReader;
pub use container_format::Compression;
pub use content::Content;
pub use member::{Member, Purpose};
pub use member_path::strip_openpgp_suffix;
pub use openpgp::verify_messages;
pub use walker::{Visitor, unpack_input};
