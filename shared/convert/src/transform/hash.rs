//! The `hash` transform: HMAC-SHA-256 of a value's text, in lower-case hexadecimal.

use ring::hmac;

use crate::value::{Cell, Value};

pub struct KeyedHash(hmac::Key);

impl KeyedHash {
    pub fn new(secret: &str) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
    }

    /// Writes the hash of `cell` to `output`, which must be empty.
    pub fn write_hash(&self, cell: Cell, output: &mut Vec<u8>) {
        const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";
        write_canonical_text(cell, output);
        let tag = hmac::sign(&self.0, output);
        output.clear();
        let nibbles = tag.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
        output.extend(nibbles.map(|nibble| HEX_DIGITS[usize::from(nibble)]));
    }
}

/// Writes the text that a CSV file would have for `cell`. Tables store the hashes, so this form must never change.
fn write_canonical_text(cell: Cell, output: &mut Vec<u8>) {
    match cell {
        Cell::Json(json) | Cell::InexactJson(json)
            if let Ok(mut value) = serde_json::from_slice::<serde_json::Value>(json) =>
        {
            value.sort_all_objects();
            output.extend(value.to_string().as_bytes());
        }
        // Workbooks and data frames store integers as floats.
        Cell::Number(_) | Cell::Value(Value::Float(_)) => {
            cell.write_text(output);
            output.truncate(output.strip_suffix(b".0").unwrap_or(output).len());
        }
        _ => cell.write_text(output),
    }
}
