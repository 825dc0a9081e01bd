//! Determines the character encoding of a response from its `Content-Type` and its bytes.

use snowchute_config::Encoding;

/// Detects the character encoding of a body incrementally.
pub struct CharsetDetector {
    declared_encoding: Option<String>,
    is_ascii: bool,
    is_utf8: bool,
    /// The start of a UTF-8 sequence that continues in the next chunk.
    partial_sequence: Vec<u8>,
}

impl CharsetDetector {
    /// `content_type` must be in lower case. An unknown `charset` label is ignored.
    pub fn new(content_type: &str) -> Self {
        let label = content_type.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="));
        let encoding = label.and_then(|label| label.trim_matches('"').parse::<Encoding>().ok());
        let declared_encoding = encoding.map(|encoding| encoding.to_string());
        Self { declared_encoding, is_ascii: true, is_utf8: true, partial_sequence: Vec::new() }
    }

    pub fn inspect_chunk(&mut self, chunk: &[u8]) {
        if self.declared_encoding.is_none() || !self.is_utf8 || (self.partial_sequence.is_empty() && chunk.is_ascii()) {
            return;
        }
        self.is_ascii = false;
        self.partial_sequence.extend_from_slice(chunk);
        match std::str::from_utf8(&self.partial_sequence) {
            Ok(_) => self.partial_sequence.clear(),
            Err(error) if error.error_len().is_none() => drop(self.partial_sequence.drain(..error.valid_up_to())),
            Err(_) => self.is_utf8 = false,
        }
    }

    /// Returns the encoding to decode the body with, or `None` if none is declared or needed. Valid UTF-8 overrides the
    /// declared encoding, because many servers declare ISO-8859-1 by default and other encodings are almost never valid
    /// UTF-8.
    pub fn detect_encoding(self, is_binary: bool) -> Option<String> {
        let declared_encoding = self.declared_encoding?;
        if declared_encoding.starts_with("UTF-16") || declared_encoding == "ISO-2022-JP" {
            Some(declared_encoding)
        } else if is_binary || self.is_ascii {
            None
        } else if self.is_utf8 && self.partial_sequence.is_empty() {
            Some("UTF-8".to_owned())
        } else {
            Some(declared_encoding)
        }
    }
}
