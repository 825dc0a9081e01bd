//! Writes the members of archives as objects, once for each version of each archive.
//!
//! An [`Extractor`] writes the receipts and runs the sweep. The `extraction` module processes one archive: a `writer`
//! uploads its members concurrently, and the marker is written last. `docs/archives.md` is the reference.

mod extraction;
mod extractor;
mod marker;
mod unload;
mod writer;

pub use extractor::Extractor;
