//! Verifies that one of the keys in `pgp.signer` signed a message.

use pgp::composed::{Message, SignedPublicKey, SignedPublicSubKey, VerificationResult};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::SignatureType;
use pgp::types::VerifyingKey;

use crate::error::PgpError;

/// `message` must have been read to its end. Revoked keys are not accepted. Expiry is not checked, because the keys are
/// pinned, and a pinned copy does not receive its owner's extensions.
pub fn verify_signature(message: &Message, signers: &[SignedPublicKey]) -> Result<(), PgpError> {
    let mut keys: Vec<&dyn VerifyingKey> = Vec::new();
    for signer in signers.iter().filter(|signer| signer.details.revocation_signatures.is_empty()) {
        keys.push(&signer.primary_key);
        for subkey in signer.public_subkeys.iter().filter(|subkey| is_signing_subkey(subkey, signer)) {
            keys.push(&subkey.key);
        }
    }
    let is_valid = |result: &VerificationResult| match result {
        VerificationResult::Valid(signature) => signature.hash_alg() != Some(HashAlgorithm::Md5),
        VerificationResult::Invalid => false,
    };
    if message.verify_nested(&keys)?.iter().any(is_valid) { Ok(()) } else { Err(PgpError::InvalidSignature) }
}

fn is_signing_subkey(subkey: &SignedPublicSubKey, signer: &SignedPublicKey) -> bool {
    subkey.signatures.iter().all(|signature| signature.typ() != Some(SignatureType::SubkeyRevocation))
        && subkey.signatures.iter().any(|signature| signature.key_flags().sign())
        && subkey.verify_bindings(&signer.primary_key).is_ok()
}
