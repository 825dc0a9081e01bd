//! Decodes each cloud's events into triggers.
//!
//! Only the bucket and the key are read, because the handler requests the object's version and size from the bucket.
//! Variations in the other fields therefore cannot fail an invocation.

pub mod aws;
pub mod azure;
mod encoding;
mod event;
pub mod google;
#[cfg(test)]
mod tests;

pub use event::{DecodedEvent, is_future_time};
