//! The buffer that holds one column of a row group before it is compressed.

use crate::schema::PhysicalType;

/// One column of a row group, in Parquet's plain encoding, but with a byte for each boolean.
#[derive(PartialEq)]
pub struct Values {
    pub physical_type: PhysicalType,
    pub(super) bytes: Vec<u8>,
    /// The first row and the length of each run of nulls.
    pub(super) nulls: Vec<(u32, u32)>,
}

impl Default for Values {
    fn default() -> Self {
        Self::new(PhysicalType::Null)
    }
}

impl Values {
    pub fn new(physical_type: PhysicalType) -> Self {
        Self { physical_type, bytes: Vec::new(), nulls: Vec::new() }
    }

    /// Clears the values and sets `physical_type`. Retains at most twice the capacity that was in use.
    pub fn reset_type(&mut self, physical_type: PhysicalType) {
        self.physical_type = physical_type;
        self.bytes.shrink_to(self.bytes.len() * 2);
        self.bytes.clear();
        self.nulls.clear();
    }

    pub fn iter_null_rows(&self) -> impl Iterator<Item = u32> {
        self.nulls.iter().flat_map(|&(first_row, count)| first_row..first_row + count)
    }

    /// Returns the value of each row of a column that is stored as text, followed by endless nulls.
    pub fn iter_strings(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let (mut null_rows, mut remaining) = (self.iter_null_rows().peekable(), self.bytes.as_slice());
        (0..).map(move |row| {
            if null_rows.next_if_eq(&row).is_some() {
                return None;
            }
            let (length, rest) = remaining.split_first_chunk()?;
            let string;
            (string, remaining) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some(string)
        })
    }

    pub fn has_values(&self) -> bool {
        !self.bytes.is_empty()
    }

    #[inline(always)]
    pub fn push_bytes<const N: usize>(&mut self, value: [u8; N]) {
        self.bytes.extend_from_slice(&value);
    }

    #[inline(always)]
    pub fn push_text(&mut self, text: &[u8]) {
        self.push_bytes((text.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(text);
    }

    /// Pushes the first `length` bytes of `text`. Copying a fixed size and truncating avoids a branch on `length`.
    #[inline(always)]
    pub fn push_prefix(&mut self, text: &[u8], length: usize) {
        const COPIED_BYTES: usize = 44;
        let Some(start) = text.first_chunk::<COPIED_BYTES>().filter(|_| length <= COPIED_BYTES) else {
            return self.push_text(&text[..length]);
        };
        let end = self.bytes.len() + 4 + length;
        self.push_bytes((length as u32).to_le_bytes());
        self.push_bytes(*start);
        self.bytes.truncate(end);
    }

    /// Pushes the text that `write` appends.
    pub fn push_with_writer(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.push_bytes([0; 4]);
        let start = self.bytes.len();
        write(&mut self.bytes);
        let length = (self.bytes.len() - start) as u32;
        self.bytes[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }

    #[inline]
    pub fn push_nulls(&mut self, first_row: u32, count: u32) {
        match self.nulls.last_mut() {
            Some((first, length)) if *first + *length == first_row => *length += count,
            _ if count > 0 => self.nulls.push((first_row, count)),
            _ => {}
        }
    }
}
