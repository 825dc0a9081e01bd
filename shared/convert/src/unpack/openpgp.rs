//! Verifies OpenPGP messages, and detects the plaintext formats that cannot be streamed.

use std::io::{self, Read};

use snowchute_model::sniff::detect_binary_format;
use snowchute_model::{Error, Format, Input, PgpKeys, Result};
use snowchute_pgp::{is_openpgp_message, read_plaintext};

use super::container_format::ContainerFormat;
use super::content::Content;
use crate::limits::get_unpacked_limit;

/// Enough for the signatures of [`needs_random_access`].
pub(super) const HEAD_BYTES: u64 = 512;

/// Checks the integrity and the signature of each of `inputs` that is an OpenPGP message. These checks follow the data, so
/// the plaintext of a corrupt message can cause a misleading error before they are reached.
pub fn verify_messages(inputs: &[Input], keys: &PgpKeys) -> Result<()> {
    if keys.private_key.is_none() && keys.passphrase.is_none() && keys.signer.is_none() {
        return Ok(());
    }
    for Input { name, blob, .. } in inputs {
        let wrap_error = |error| Error::from_source(name, error);
        if is_openpgp_message(Content::from_blob(blob).map_err(wrap_error)?.get_head()) {
            // The limit stops a decompression bomb, whose own error then stands.
            let limit = get_unpacked_limit(blob.get_size());
            let result =
                read_plaintext(&**blob, keys, |plaintext| io::copy(&mut plaintext.take(limit), &mut io::sink()));
            result.map_err(io::Error::other).flatten().map_err(wrap_error)?;
        }
    }
    Ok(())
}

pub(super) fn needs_random_access(head: &[u8]) -> bool {
    matches!(ContainerFormat::from_signature(head), Some(ContainerFormat::Zip))
        || matches!(detect_binary_format(head), Some(Format::Excel | Format::Parquet))
}
