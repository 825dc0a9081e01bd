//! Decrypts, decompresses and verifies an OpenPGP message as a stream, in constant memory.
//!
//! The integrity check and the signature follow the data. A [`Plaintext`] is therefore unauthenticated until it has
//! returned the end of the file, and a caller must publish nothing before that.

mod error;
mod keys;
mod message;
mod plaintext;
mod signature;
mod sniff;

pub use error::PgpError;
pub use plaintext::{Plaintext, read_plaintext};
pub use sniff::is_openpgp_message;
