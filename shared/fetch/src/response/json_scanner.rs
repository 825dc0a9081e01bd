//! Extracts values from a JSON stream by path, in constant memory and without rounding numbers.
//!
//! The scanner does not validate the JSON, because the converter does. A path is the sequence of keys that leads to a
//! value, each preceded by a dot. Arrays add nothing to a path. A key that contains a dot, such as `@odata.nextLink`,
//! needs no escaping.

const MAX_TOKEN_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 128;
const MAX_ENVELOPE_DEPTH: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum JsonValue {
    String(String),
    /// A number, `true` or `false`, exactly as written.
    Literal(String),
    Null,
    Array {
        is_empty: bool,
    },
    Object {
        is_empty: bool,
    },
    TooLong,
}

impl JsonValue {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    /// Returns `false` for null, false, zero and an empty string or container.
    pub fn is_truthy(&self) -> bool {
        match self {
            Self::String(text) | Self::Literal(text) => !matches!(text.as_str(), "" | "false" | "0"),
            Self::Array { is_empty } | Self::Object { is_empty } => !is_empty,
            Self::Null => false,
            Self::TooLong => true,
        }
    }
}

pub trait Observer {
    /// Called at the end of each value that is at a selected path or in the envelope. A container is reported after its
    /// contents.
    fn observe_value(&mut self, path: &str, value: JsonValue, is_in_array: bool);
}

/// Joins the config paths in `parts` into a scanner path.
pub fn join_path<'a>(parts: impl IntoIterator<Item = Option<&'a String>>) -> String {
    parts.into_iter().flatten().map(|part| format!(".{part}")).collect()
}

/// Summarises the values at the records path.
#[derive(Default)]
pub struct RecordSummary {
    pub are_present: bool,
    pub count: u64,
    pub hasher: blake3::Hasher,
}

struct Frame {
    is_array: bool,
    is_empty: bool,
    path_length: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum LexerState {
    BetweenTokens,
    InString,
    InEscape,
    InLiteral,
}

pub struct JsonScanner {
    selected_paths: Vec<String>,
    records_path: String,
    pub records: RecordSummary,
    pub document_count: u64,
    path: String,
    frames: Vec<Frame>,
    /// The nesting depth inside a container that has no selected path, or 0. That container is the last frame.
    skip_depth: usize,
    lexer_state: LexerState,
    expects_key: bool,
    token: Vec<u8>,
    /// The number of frames that enclose the records, while the records are being read.
    records_depth: Option<usize>,
    /// The offset in the current chunk at which the records start.
    records_offset: usize,
}

impl JsonScanner {
    pub fn new(records_path: String, mut selected_paths: Vec<String>) -> Self {
        selected_paths.push(records_path.clone());
        Self {
            selected_paths,
            records_path,
            records: RecordSummary::default(),
            document_count: 0,
            path: String::new(),
            frames: Vec::new(),
            skip_depth: 0,
            lexer_state: LexerState::BetweenTokens,
            expects_key: false,
            token: Vec::new(),
            records_depth: None,
            records_offset: 0,
        }
    }

    /// Returns whether every opened array and object has been closed.
    pub fn is_complete(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn scan_chunk(&mut self, chunk: &[u8], observer: &mut impl Observer) {
        let mut offset = 0;
        self.records_offset = 0;
        while offset < chunk.len() {
            let byte = chunk[offset];
            match self.lexer_state {
                LexerState::InEscape => {
                    self.append_to_token(&[b'\\', byte]);
                    self.lexer_state = LexerState::InString;
                }
                LexerState::InString if byte == b'\\' => self.lexer_state = LexerState::InEscape,
                LexerState::InString if byte == b'"' => self.end_token(&chunk[..=offset], observer),
                LexerState::InString => {
                    let start = offset;
                    while offset + 1 < chunk.len() && !matches!(chunk[offset + 1], b'"' | b'\\') {
                        offset += 1;
                    }
                    if self.skip_depth == 0 {
                        self.append_to_token(&chunk[start..=offset]);
                    }
                }
                LexerState::InLiteral if matches!(byte, b',' | b']' | b'}') || byte.is_ascii_whitespace() => {
                    self.end_token(&chunk[..offset], observer);
                    continue;
                }
                LexerState::InLiteral => self.append_to_token(&[byte]),
                LexerState::BetweenTokens if self.skip_depth > 0 => self.skip_byte(byte, chunk, offset, observer),
                LexerState::BetweenTokens => self.scan_structural_byte(chunk, offset, observer),
            }
            offset += 1;
        }
        if self.records_depth.is_some() {
            self.records.hasher.update(&chunk[self.records_offset..]);
        }
    }

    /// Returns whether the current value is in the first document and outside any array.
    fn is_in_envelope(&self) -> bool {
        self.document_count == 1
            && self.frames.len() <= MAX_ENVELOPE_DEPTH
            && self.frames.iter().all(|frame| !frame.is_array)
    }

    fn append_to_token(&mut self, bytes: &[u8]) {
        if self.skip_depth == 0 && self.token.len() <= MAX_TOKEN_BYTES {
            self.token.extend_from_slice(bytes);
        }
    }

    fn skip_byte(&mut self, byte: u8, chunk: &[u8], offset: usize, observer: &mut impl Observer) {
        match byte {
            b'"' => {
                self.lexer_state = LexerState::InString;
                if let [.., frame] = self.frames.as_mut_slice() {
                    frame.is_empty = false;
                }
            }
            b'{' | b'[' => self.skip_depth += 1,
            b'}' | b']' => {
                self.skip_depth -= 1;
                if self.skip_depth == 0 {
                    self.close_container(&chunk[..=offset], observer);
                }
            }
            _ => {}
        }
    }

    fn scan_structural_byte(&mut self, chunk: &[u8], offset: usize, observer: &mut impl Observer) {
        match chunk[offset] {
            byte @ (b'{' | b'[') => {
                self.start_value(byte, offset);
                let is_array = byte == b'[';
                let is_selected = |selected_path: &String| {
                    is_descendant_path(selected_path, &self.path) || (is_array && *selected_path == self.path)
                };
                let should_descend =
                    self.selected_paths.iter().any(is_selected) || (!is_array && self.is_in_envelope());
                self.skip_depth = usize::from(self.frames.len() >= MAX_DEPTH || !should_descend);
                self.frames.push(Frame { is_array, is_empty: true, path_length: self.path.len() });
                self.expects_key = !is_array;
            }
            b'}' | b']' => self.close_container(&chunk[..=offset], observer),
            b',' => self.expects_key = self.frames.last().is_some_and(|frame| !frame.is_array),
            b'"' if self.expects_key => self.lexer_state = LexerState::InString,
            b'"' => {
                self.start_value(b'"', offset);
                self.lexer_state = LexerState::InString;
            }
            // Between documents, this is a byte-order mark or a separator.
            byte if byte == b':' || byte.is_ascii_whitespace() || self.frames.is_empty() => {}
            byte => {
                self.start_value(byte, offset);
                self.append_to_token(&[byte]);
                self.lexer_state = LexerState::InLiteral;
            }
        }
    }

    fn start_value(&mut self, first_byte: u8, offset: usize) {
        let depth = self.frames.len();
        match self.frames.last_mut() {
            Some(parent) => parent.is_empty = false,
            None => self.document_count += 1,
        }
        match self.records_depth {
            None if self.path == self.records_path => {
                (self.records_depth, self.records_offset, self.records.are_present) = (Some(depth), offset, true);
            }
            Some(records_depth)
                if depth == records_depth + 1 && first_byte != b'n' && self.frames[records_depth].is_array =>
            {
                self.records.count += 1
            }
            _ => {}
        }
    }

    fn end_token(&mut self, consumed: &[u8], observer: &mut impl Observer) {
        let was_string = std::mem::replace(&mut self.lexer_state, LexerState::BetweenTokens) == LexerState::InString;
        if self.skip_depth > 0 {
            return;
        }
        if std::mem::take(&mut self.expects_key) {
            self.path.truncate(self.frames.last().map_or(0, |frame| frame.path_length));
            self.path.push('.');
            self.path += &unescape_string(&self.token);
        } else if self.selected_paths.contains(&self.path) || self.is_in_envelope() {
            let value = match self.token.as_slice() {
                token if token.len() > MAX_TOKEN_BYTES => JsonValue::TooLong,
                token if was_string => JsonValue::String(unescape_string(token).into_owned()),
                b"null" => JsonValue::Null,
                token => JsonValue::Literal(String::from_utf8_lossy(token).into_owned()),
            };
            self.end_value(value, consumed, observer);
        }
        self.token.clear();
    }

    fn close_container(&mut self, consumed: &[u8], observer: &mut impl Observer) {
        let Some(Frame { is_array, is_empty, path_length }) = self.frames.pop() else { return };
        self.path.truncate(path_length);
        self.expects_key = false;
        self.records.are_present |= is_array && is_empty && is_descendant_path(&self.records_path, &self.path);
        if self.selected_paths.contains(&self.path) || self.is_in_envelope() {
            let value = if is_array { JsonValue::Array { is_empty } } else { JsonValue::Object { is_empty } };
            self.end_value(value, consumed, observer);
        }
    }

    fn end_value(&mut self, value: JsonValue, consumed: &[u8], observer: &mut impl Observer) {
        if self.records_depth.take_if(|depth| *depth == self.frames.len()).is_some() {
            self.records.hasher.update(&consumed[self.records_offset..]);
            let is_single_record =
                !matches!(value, JsonValue::Null | JsonValue::Array { .. } | JsonValue::Object { is_empty: true });
            self.records.count += u64::from(is_single_record);
        }
        observer.observe_value(&self.path, value, self.frames.iter().any(|frame| frame.is_array));
    }
}

pub fn is_descendant_path(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.starts_with('.'))
}

fn unescape_string(token: &[u8]) -> std::borrow::Cow<'_, str> {
    let text = String::from_utf8_lossy(token);
    if !token.contains(&b'\\') {
        return text;
    }
    serde_json::from_str::<String>(&format!("\"{text}\"")).map_or(text, Into::into)
}
