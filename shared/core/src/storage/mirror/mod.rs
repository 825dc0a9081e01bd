//! The copies of a remote server's files in the work bucket.
//!
//! A copy consists of fixed-size *segments* and one *entry*, which is written last. Every key is derived from the remote
//! version, so a download can resume at any segment, and concurrent downloads write identical objects. `copies` writes
//! these objects, and `view` presents them to the loader as a bucket of ordinary files.

mod copies;
mod layout;
mod view;

pub use copies::Mirror;
pub use layout::{MirrorEntry, RemoteVersion};
