//! Parses the keys in `pgp.private_key` and `pgp.signer`.

use pgp::composed::{Deserializable, SignedPublicKey, SignedSecretKey};

use crate::error::PgpError;

const BLOCK_START: &str = "-----BEGIN PGP ";

pub fn parse_private_keys(text: &str) -> Result<Vec<SignedSecretKey>, PgpError> {
    parse_keys(text).ok_or(PgpError::InvalidKey { option: "pgp.private_key", export_flag: "--export-secret-keys" })
}

pub fn parse_signers(text: &str) -> Result<Vec<SignedPublicKey>, PgpError> {
    parse_keys(text).ok_or(PgpError::InvalidKey { option: "pgp.signer", export_flag: "--export" })
}

/// Parses every key of every armored block. Returns `None` if there is none or one is malformed. The parser's error is
/// discarded, because it may quote the key.
fn parse_keys<Key: Deserializable>(text: &str) -> Option<Vec<Key>> {
    let mut keys = Vec::new();
    for block in text.split(BLOCK_START).skip(1) {
        // A key in a TOML string may be indented.
        let lines: Vec<&str> = block.lines().map(str::trim).collect();
        let block = format!("{BLOCK_START}{}\n", lines.join("\n"));
        keys.extend(Key::from_string_many(&block).ok()?.0.collect::<Result<Vec<_>, _>>().ok()?);
    }
    (!keys.is_empty()).then_some(keys)
}
