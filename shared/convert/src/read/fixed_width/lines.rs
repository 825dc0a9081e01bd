//! Splits text into lines, and locates the fields of a line.

use std::ops::Range;

use snowchute_model::FixedWidthField;

use crate::read::text_buffer::is_blank_byte;

#[derive(Clone, Copy)]
pub struct Line {
    /// The byte range of the line in its chunk, without the terminator.
    pub start: u32,
    pub end: u32,
    /// The number of lines before it in its chunk.
    pub line_offset: u32,
}

impl Line {
    pub fn get_range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Returns the length of the complete lines at the start of `text`, which the stream continues.
pub fn measure_complete_lines(text: &[u8]) -> usize {
    // A carriage return at the end may be followed by a line feed.
    memchr::memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map_or(0, |offset| offset + 1)
}

/// Returns the lines of `text` that are neither blank nor start with `comment`, and the number of line terminators.
pub fn split_lines(text: &[u8], comment: Option<&str>) -> (Vec<Line>, u32) {
    let (mut lines, mut start, mut line_offset) = (Vec::new(), 0, 0);
    for end in memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]) {
        if end < start {
            continue;
        }
        let line = &text[start..end];
        if !line.iter().all(is_blank_byte) && !comment.is_some_and(|comment| line.starts_with(comment.as_bytes())) {
            lines.push(Line { start: start as u32, end: end as u32, line_offset });
        }
        start = end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 };
        line_offset += u32::from(end < text.len());
    }
    (lines, line_offset)
}

/// Appends the byte range of each of `fields` in `line` to `ranges`. A character beyond the line counts as one byte.
pub fn locate_fields(line: &[u8], fields: &[FixedWidthField], ranges: &mut Vec<Range<usize>>) {
    let (mut byte_offset, mut char_offset) = (0, 0);
    let mut advance_to = |target: usize| {
        while char_offset < target && byte_offset < line.len() {
            byte_offset += (line[byte_offset].leading_ones() as usize).max(1);
            char_offset += 1;
        }
        byte_offset + (target - char_offset)
    };
    ranges.extend(fields.iter().map(|field| advance_to(field.offset)..advance_to(field.offset + field.length)));
}

/// Returns `text` without the spaces around it.
#[inline(always)]
pub fn trim_padding(mut text: &[u8]) -> &[u8] {
    const SPACES: u64 = u64::from_ne_bytes([b' '; 8]);
    // A loop over bytes would be mispredicted at the end of most values.
    while let Some((rest, word)) = text.split_last_chunk::<8>() {
        match u64::from_le_bytes(*word) ^ SPACES {
            0 => text = rest,
            difference => {
                text = &text[..text.len() - difference.leading_zeros() as usize / 8];
                break;
            }
        }
    }
    text.trim_ascii()
}
