//! Redacts secrets from messages and stored data, including the escaped forms in which a server may echo them.
//!
//! A secret is replaced with its placeholder, `**NAME**`. Requests and next links contain placeholders until they are
//! sent.

use std::sync::Arc;

use snowchute_core::Secret;

/// A shorter secret would match parts of ordinary words.
const MIN_MESSAGE_SECRET_BYTES: usize = 4;
/// Higher than the minimum for messages, because a false match in data would change a loaded value.
const MIN_DATA_SECRET_BYTES: usize = 8;
/// The minimum for a secret of only letters or only digits, which could also be a word or a number in the data.
const MIN_UNIFORM_DATA_SECRET_BYTES: usize = 20;
/// The length of the longest escape sequence for one byte, such as `&amp;#x002F;`.
const MAX_ESCAPE_BYTES: usize = 12;
const NAMED_ENTITIES: [(u8, &str); 17] = [
    (b'&', "amp"),
    (b'<', "lt"),
    (b'>', "gt"),
    (b'"', "quot"),
    (b'\'', "apos"),
    (b'/', "sol"),
    (b'+', "plus"),
    (b'=', "equals"),
    (b'@', "commat"),
    (b':', "colon"),
    (b'.', "period"),
    (b'_', "lowbar"),
    (b'!', "excl"),
    (b'#', "num"),
    (b'$', "dollar"),
    (b'%', "percnt"),
    (b'*', "ast"),
];

pub fn format_placeholder(name: &str) -> String {
    format!("**{name}**")
}

#[derive(Clone, PartialEq)]
pub struct RedactedSecret {
    pub placeholder: String,
    pub value: Secret,
    /// Whether the value is left unredacted in data, because it only resembles a secret or only identifies an account.
    pub is_for_messages_only: bool,
}

impl RedactedSecret {
    pub fn new(name: &str, value: Secret) -> Self {
        Self { placeholder: format_placeholder(name), value, is_for_messages_only: false }
    }

    fn as_bytes(&self) -> &[u8] {
        self.value.expose_secret().as_bytes()
    }

    /// Returns whether the value is unlikely to occur in a response except as an echo of the credential.
    fn is_distinctive(&self) -> bool {
        let bytes = self.as_bytes();
        let is_uniform = bytes.iter().all(u8::is_ascii_alphabetic) || bytes.iter().all(u8::is_ascii_digit);
        let is_email = self.value.expose_secret().split_once('@').is_some_and(|(_, domain)| domain.contains('.'));
        !is_email && bytes.len() >= if is_uniform { MIN_UNIFORM_DATA_SECRET_BYTES } else { MIN_DATA_SECRET_BYTES }
    }

    /// Returns the offset and length of the first occurrence in `text`, in any supported encoding.
    fn find_occurrence(&self, text: &[u8]) -> Option<(usize, usize)> {
        let secret = self.as_bytes();
        let alphanumeric_prefix = &secret[..secret.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()];
        let finder = memchr::memmem::Finder::new(alphanumeric_prefix);
        let mut search_offset = 0;
        loop {
            let start = search_offset + finder.find(text.get(search_offset..)?)?;
            match match_encoded_secret(secret, &text[start..]) {
                Some(length) => return Some((start, length)),
                None => search_offset = start + 1,
            }
        }
    }
}

/// Returns the length of `secret` at the start of `text`, or `None` if it does not match. Each non-alphanumeric byte
/// may be escaped for a URL, JSON, HTML or XML.
fn match_encoded_secret(secret: &[u8], text: &[u8]) -> Option<usize> {
    let prefix_length = secret.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let text = text.strip_prefix(&secret[..prefix_length])?;
    let Some((&symbol, rest)) = secret[prefix_length..].split_first() else { return Some(prefix_length) };
    let is_prefix =
        |encoding: &[u8]| text.get(..encoding.len()).is_some_and(|head| head.eq_ignore_ascii_case(encoding));
    let mut encodings = Vec::new();
    if matches!(text.first(), Some(b'%' | b'\\' | b'&')) {
        let escapes = [format!("%{symbol:02x}"), format!("%25{symbol:02x}"), format!("\\u{symbol:04x}")];
        encodings.extend(escapes.map(String::into_bytes));
        encodings.extend([vec![b'\\', symbol], format!("\\x{symbol:02x}").into_bytes()]);
        let numeric =
            [format!("#x{symbol:x}"), format!("#x{symbol:04x}"), format!("#{symbol}"), format!("#{symbol:03}")];
        let named = NAMED_ENTITIES.iter().filter(|(named, _)| *named == symbol).map(|(_, name)| (*name).to_owned());
        for entity in numeric.into_iter().chain(named) {
            encodings.extend(["&", "&amp;", "\\u0026"].map(|start| format!("{start}{entity};").into_bytes()));
        }
    }
    encodings.push(vec![symbol]);
    if symbol == b' ' {
        encodings.push(b"+".to_vec());
    }
    let mut lengths = encodings.iter().filter(|encoding| is_prefix(encoding)).map(Vec::len);
    lengths.find_map(|length| Some(prefix_length + length + match_encoded_secret(rest, &text[length..])?))
}

/// Replaces the registered secrets with placeholders. Secrets are ordered longest first, because one may contain
/// another.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Arc<Vec<RedactedSecret>>,
    /// If true, a secret inside a longer word or number is not redacted. This is set for data.
    matches_complete_tokens: bool,
}

impl Redactor {
    pub fn add_secret(&mut self, secret: &RedactedSecret) {
        if secret.as_bytes().len() >= MIN_MESSAGE_SECRET_BYTES && !self.secrets.contains(secret) {
            let secrets = Arc::make_mut(&mut self.secrets);
            secrets.push(secret.clone());
            secrets.sort_by_key(|secret| std::cmp::Reverse(secret.as_bytes().len()));
        }
    }

    /// Returns a redactor for loaded data, which matches only distinctive credentials, and only as complete tokens.
    pub fn to_data_redactor(&self) -> Self {
        let applies = |secret: &&RedactedSecret| !secret.is_for_messages_only && secret.is_distinctive();
        Self {
            secrets: Arc::new(self.secrets.iter().filter(applies).cloned().collect()),
            matches_complete_tokens: true,
        }
    }

    pub fn redact_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.redact_range(text.as_bytes(), 0, text.len()).0).into_owned()
    }

    pub fn contains_placeholder(&self, text: &str) -> bool {
        self.secrets.iter().any(|secret| text.contains(&secret.placeholder))
    }

    pub fn into_stream(self) -> StreamRedactor {
        StreamRedactor { redactor: self, buffer: Vec::new(), context_length: 0 }
    }

    /// Redacts the secrets that start in `start_offset..limit`. Returns the output and the offset in `text` where it
    /// ends.
    fn redact_range(&self, text: &[u8], start_offset: usize, limit: usize) -> (Vec<u8>, usize) {
        let mut occurrences = Vec::new();
        for secret in self.secrets.iter() {
            let mut search_offset = start_offset;
            while let Some((offset, length)) = secret.find_occurrence(&text[search_offset..]) {
                let start = search_offset + offset;
                search_offset = start + 1;
                if !self.matches_complete_tokens || is_complete_token(text, start, start + length) {
                    occurrences.push((start, length, &secret.placeholder));
                    search_offset = start + length;
                }
            }
        }
        occurrences.sort_by_key(|(start, ..)| *start);
        let (mut redacted, mut end_offset) = (Vec::with_capacity(limit), start_offset);
        for (start, length, placeholder) in occurrences {
            if (end_offset..limit).contains(&start) {
                redacted.extend_from_slice(&text[end_offset..start]);
                redacted.extend_from_slice(placeholder.as_bytes());
                end_offset = start + length;
            }
        }
        redacted.extend_from_slice(&text[end_offset..limit.max(end_offset)]);
        (redacted, limit.max(end_offset))
    }
}

/// Returns whether `text[start..end]` is not part of a longer alphanumeric run. The last character of a preceding
/// escape sequence does not count as alphanumeric.
fn is_complete_token(text: &[u8], start: usize, end: usize) -> bool {
    let follows_escape = matches!(
        text[..start],
        [.., b'%', _, _] | [.., b'%', b'2', b'5', _, _] | [.., b'\\', _] | [.., b'\\', b'u', _, _, _, _]
    );
    let is_joined =
        |index: usize| text.get(index - 1..=index).is_some_and(|pair| pair.iter().all(u8::is_ascii_alphanumeric));
    (start == 0 || follows_escape || !is_joined(start)) && !is_joined(end)
}

/// Redacts a stream. Buffers the end of each chunk, because a secret may continue in the next one.
pub struct StreamRedactor {
    redactor: Redactor,
    buffer: Vec<u8>,
    /// The number of bytes at the start of `buffer` that were already returned, and are retained only as context.
    context_length: usize,
}

impl StreamRedactor {
    pub fn redact_chunk(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.buffer.extend_from_slice(chunk);
        let max_match_length =
            self.redactor.secrets.first().map_or(0, |secret| secret.as_bytes().len() * MAX_ESCAPE_BYTES + 1);
        let (redacted, end) = self.redactor.redact_range(
            &self.buffer,
            self.context_length,
            self.buffer.len().saturating_sub(max_match_length),
        );
        self.context_length = end.min(MAX_ESCAPE_BYTES);
        self.buffer.drain(..end - self.context_length);
        redacted
    }

    pub fn flush_remainder(self) -> Vec<u8> {
        self.redactor.redact_range(&self.buffer, self.context_length, self.buffer.len()).0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_redactor(secret: &str) -> Redactor {
        let mut redactor = Redactor::default();
        redactor.add_secret(&RedactedSecret::new("K", Secret::new(secret)));
        redactor
    }

    #[test]
    fn redacts_secret_in_any_encoding() {
        for text in ["a/b+c d=", "a%2Fb%2Bc+d%3D", "a/b%2bc%20d%3d", r"a\/b+c d\u003d", "a%252Fb%252Bc%2520d%253D"] {
            assert_eq!(build_redactor("a/b+c d=").redact_text(&format!("<a{text}>")), "<a**K**>");
        }
        assert_eq!(build_redactor("%25ab").redact_text("%25ab %2525ab"), "**K** **K**");
    }

    #[test]
    fn redacts_secret_with_html_entities() {
        for text in ["a&#x2F;b&#43;c", "a&#047;b&plus;c", "a&amp;#x002f;b+c", r"a\u0026sol;b\x2Bc"] {
            assert_eq!(build_redactor("a/b+c").redact_text(text), "**K**");
        }
    }

    #[test]
    fn redacts_data_only_where_it_echoes_a_credential() {
        for (secret, text, expected) in [
            ("secret123", "topsecret123 secret1234 key%3Dsecret123,", "topsecret123 secret1234 key%3D**K**,"),
            ("sunshine", "sunshine", "sunshine"),
            ("ann@example.com", "ann@example.com", "ann@example.com"),
        ] {
            let mut stream = build_redactor(secret).to_data_redactor().into_stream();
            let padding = " ".repeat(200);
            let mut redacted: Vec<u8> =
                format!("{text}{padding}").bytes().flat_map(|byte| stream.redact_chunk(&[byte])).collect();
            redacted.extend(stream.flush_remainder());
            assert_eq!(String::from_utf8(redacted).unwrap().trim_end(), expected);
        }
    }

    #[test]
    fn redacts_stream_at_any_chunk_size() {
        let text = format!("{0}top%2Fsecret{0}top/secrettop/secre", "top/".repeat(30));
        for chunk_size in 1..text.len() {
            let mut stream = build_redactor("top/secret").into_stream();
            let mut redacted: Vec<u8> =
                text.as_bytes().chunks(chunk_size).flat_map(|chunk| stream.redact_chunk(chunk)).collect();
            redacted.extend(stream.flush_remainder());
            assert_eq!(redacted, format!("{0}**K**{0}**K**top/secre", "top/".repeat(30)).as_bytes());
        }
    }
}
