//! The reasons for which a message is refused.

use std::io;

/// Each message continues a sentence that starts with the file's name.
#[derive(Debug, thiserror::Error)]
pub enum PgpError {
    #[error("it is encrypted with OpenPGP; set `pgp.private_key` to the secret that contains the recipient's key")]
    MissingPrivateKey,
    #[error("it is encrypted with an OpenPGP passphrase; set `pgp.passphrase`, without `pgp.private_key`")]
    MissingMessagePassphrase,
    #[error("`pgp.private_key` cannot decrypt it; it is encrypted for the key {}", .0.join(" and "))]
    WrongPrivateKey(Vec<String>),
    #[error("`pgp.passphrase` is missing or wrong, so `pgp.private_key` cannot be unlocked")]
    LockedPrivateKey,
    #[error("`pgp.passphrase` does not decrypt it, or it is corrupt")]
    WrongMessagePassphrase,
    #[error("`{option}` must contain an ASCII-armored key, as `gpg --armor {export_flag}` prints it")]
    InvalidKey { option: &'static str, export_flag: &'static str },
    #[error("it is encrypted without an integrity check, so it may have been modified; its sender must enable MDC")]
    Unprotected,
    #[error("it has no valid signature by a key in `pgp.signer`")]
    InvalidSignature,
    #[error("its OpenPGP packets are nested in an unsupported order")]
    UnsupportedNesting,
    #[error("it has data after the end of its OpenPGP message; send each message as a file of its own")]
    TrailingData,
    /// The cause is not quoted, because it may contain plaintext, and would reveal to an attacker which check failed.
    #[error("it fails the OpenPGP integrity check, so it is corrupt or truncated")]
    Corrupt(#[source] io::Error),
}

impl From<io::Error> for PgpError {
    fn from(error: io::Error) -> Self {
        Self::Corrupt(error)
    }
}

impl From<pgp::errors::Error> for PgpError {
    fn from(error: pgp::errors::Error) -> Self {
        Self::Corrupt(io::Error::other(error))
    }
}
