//! Counts the records of a delimited response as it streams, so that pagination can advance over CSV.
//!
//! The fetcher does not link the converter, so it detects no title lines or footers. It instead reports lines whose
//! number of fields differs from the first, because the count may then be too high.

use snowchute_model::{Header, ReadOptions};

const DETECTED_DELIMITERS: &[u8] = b",;\t|";

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// A quote opens a quoted section, as at the start of a field or directly after a closing quote.
    FieldStart,
    Unquoted,
    Quoted,
    /// The line is a comment, or one of `skip_rows`.
    SkippedLine,
}

pub struct CsvCounter<'a> {
    reader: &'a ReadOptions,
    quote: Option<u8>,
    /// The possible delimiters, each with its number of occurrences in the current line. After the first line that has
    /// any, only the most frequent one remains.
    delimiters: Vec<(u8, usize)>,
    state: State,
    is_escaped: bool,
    line_length: usize,
    /// The number of bytes of the comment prefix with which the current line starts.
    comment_length: usize,
    remaining_skipped_lines: usize,
    /// The number of lines that are neither blank nor skipped.
    line_count: u64,
    first_delimiter_count: Option<usize>,
    irregular_line_count: u64,
}

/// The result of counting a complete body.
#[derive(Debug, PartialEq)]
pub struct CsvCount {
    pub record_count: u64,
    /// Whether some counted lines may be titles or footers.
    pub is_uncertain: bool,
}

impl<'a> CsvCounter<'a> {
    pub fn new(reader: &'a ReadOptions) -> Self {
        let configured = reader.csv.delimiter.as_ref().map(|text| &text.as_bytes()[text.len() - 1..]);
        let remaining_skipped_lines = reader.grid.skip_rows.unwrap_or(0);
        Self {
            reader,
            quote: reader.csv.quote.unwrap_or(Some(b'"')),
            delimiters: configured.unwrap_or(DETECTED_DELIMITERS).iter().map(|byte| (*byte, 0)).collect(),
            state: if remaining_skipped_lines > 0 { State::SkippedLine } else { State::FieldStart },
            is_escaped: false,
            line_length: 0,
            comment_length: 0,
            remaining_skipped_lines,
            line_count: 0,
            first_delimiter_count: None,
            irregular_line_count: 0,
        }
    }

    pub fn scan_chunk(&mut self, chunk: &[u8]) {
        for &byte in chunk {
            match self.state {
                State::SkippedLine if byte == b'\n' => {
                    self.remaining_skipped_lines = self.remaining_skipped_lines.saturating_sub(1);
                    self.start_line();
                }
                State::SkippedLine => {}
                _ if std::mem::take(&mut self.is_escaped) => {}
                State::Quoted if Some(byte) == self.quote => self.state = State::FieldStart,
                State::Quoted => self.is_escaped = Some(byte) == self.reader.csv.escape,
                _ if matches!(byte, b'\n' | b'\r') => self.end_line(),
                State::FieldStart | State::Unquoted => self.scan_unquoted_byte(byte),
            }
        }
    }

    pub fn into_count(mut self) -> CsvCount {
        if self.state != State::SkippedLine {
            self.end_line();
        }
        let (csv, grid) = (&self.reader.csv, &self.reader.grid);
        let header_count = u64::from(matches!(grid.header, None | Some(Header::Present(true))));
        let footer_count = grid.skip_footer.unwrap_or(0) as u64 + u64::from(self.reader.trailer.is_some());
        // Only the last byte of a longer delimiter is matched, and it may also occur in a field.
        let has_exact_fields = !grid.ragged_rows && csv.delimiter.as_ref().is_none_or(|text| text.len() == 1);
        CsvCount {
            record_count: self.line_count.saturating_sub(header_count + footer_count),
            is_uncertain: has_exact_fields && self.irregular_line_count > footer_count,
        }
    }

    fn scan_unquoted_byte(&mut self, byte: u8) {
        let comment = self.reader.csv.comment.as_deref().unwrap_or_default().as_bytes();
        let continues_comment = self.comment_length == self.line_length && comment.get(self.line_length) == Some(&byte);
        self.comment_length += usize::from(continues_comment);
        self.line_length += 1;
        self.state = match self.delimiters.iter_mut().find(|(delimiter, _)| *delimiter == byte) {
            _ if continues_comment && self.comment_length == comment.len() => State::SkippedLine,
            Some((_, count)) => {
                *count += 1;
                State::FieldStart
            }
            None if self.state == State::FieldStart && Some(byte) == self.quote => State::Quoted,
            None if byte == b' ' => self.state,
            None => {
                self.is_escaped = Some(byte) == self.reader.csv.escape;
                State::Unquoted
            }
        };
    }

    fn end_line(&mut self) {
        if self.line_length > 0 {
            let (delimiter, count) =
                self.delimiters.iter().copied().max_by_key(|(_, count)| *count).unwrap_or_default();
            self.delimiters.retain(|(candidate, _)| count == 0 || *candidate == delimiter);
            self.line_count += 1;
            self.irregular_line_count += u64::from(*self.first_delimiter_count.get_or_insert(count) != count);
        }
        self.start_line();
    }

    fn start_line(&mut self) {
        (self.line_length, self.comment_length) = (0, 0);
        self.delimiters.iter_mut().for_each(|(_, count)| *count = 0);
        self.state = if self.remaining_skipped_lines > 0 { State::SkippedLine } else { State::FieldStart };
    }
}

#[cfg(test)]
mod tests {
    use snowchute_config::Pipeline;

    use super::*;

    #[test]
    fn counts_records_at_any_chunk_size() {
        for (options, text, record_count, is_uncertain) in [
            ("", "id,name\n", 0, false),
            ("", "id,name\r\n1,a\r\n\r\n2,b", 2, false),
            ("", "\"Id\",\"Note\"\n\"1\",\"a\n\"\"b\"\",\nc\"\n\"2\",\"\"\n", 2, false),
            ("", "id;size\n1;5\" pipe, long\n2; \"a;\nb\"\n", 2, false),
            ("header = false", "1,a\n", 1, false),
            ("quote = ''", "id,name\n1,\"a\n2,b\n", 2, false),
            ("escape = '\\'", "id,name\n1,\"a\\\"\n\"\n2,b\\,c\n", 2, false),
            ("comment = '//'", "// \"title\nid,name\n/1,a//\n// end", 1, false),
            ("skip_rows = 2\nskip_footer = 1", "Report\r\n\r\nid,name\r\n1,a\r\nEnd\r\n", 1, false),
            ("trailer = 'T.*'", "id,name\n1,a\nT,1\n", 1, false),
            ("trailer = 'T.*'", "id,name\nT0\n", 0, false),
            ("", "Report\nid;name\n1;a\n", 2, true),
            ("", "id,name\n1,a\n1 row\n", 2, true),
        ] {
            let reader = Pipeline::from_toml("test", options).unwrap().reader;
            for chunk_size in [1, 3, text.len()] {
                let mut counter = CsvCounter::new(&reader);
                text.as_bytes().chunks(chunk_size).for_each(|chunk| counter.scan_chunk(chunk));
                assert_eq!(counter.into_count(), CsvCount { record_count, is_uncertain }, "{text}");
            }
        }
    }
}
