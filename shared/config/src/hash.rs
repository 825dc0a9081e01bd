//! The hash function behind stored identifiers.

/// Returns a 128-bit hash of `parts` in hexadecimal. Ledgers and receipts store these hashes, so the algorithm must
/// never change.
pub fn hash_parts(parts: &[&str]) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part.as_bytes());
    }
    hasher.finalize().to_hex()[..32].to_owned()
}
