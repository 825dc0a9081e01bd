//! A reader of Thrift's compact protocol that allocates nothing.
//!
//! `parquet` allocates the sizes that a footer or page header declares without exposing them, so they are checked here
//! first.

use std::io::{self, Read};

use crate::read::varint::{decode_zigzag, try_read_varint};

pub const I32: u8 = 5;
pub const BINARY: u8 = 8;
pub const LIST: u8 = 9;
pub const STRUCT: u8 = 12;
/// Parquet's own structures have less than half this depth.
const MAX_DEPTH: usize = 32;

pub struct ThriftReader<R> {
    source: R,
    depth: usize,
}

fn build_invalid_data_error() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its metadata is not valid Thrift")
}

fn read_byte(source: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    source.read_exact(&mut byte).map(|()| byte[0])
}

/// Reads an unsigned LEB128 integer, which Parquet's encodings use too.
pub fn read_varint(source: &mut impl Read) -> io::Result<u64> {
    try_read_varint(source)?.ok_or_else(build_invalid_data_error)
}

pub fn read_zigzag(source: &mut impl Read) -> io::Result<i64> {
    read_varint(source).map(decode_zigzag)
}

impl ThriftReader<&[u8]> {
    pub fn get_unread_length(&self) -> usize {
        self.source.len()
    }
}

impl<R: Read> ThriftReader<R> {
    pub fn new(source: R) -> Self {
        Self { source, depth: 0 }
    }

    /// Reads an `i32` that must not be negative.
    pub fn read_size(&mut self) -> io::Result<u64> {
        read_zigzag(&mut self.source)?.try_into().map_err(|_| build_invalid_data_error())
    }

    /// Skips a string, and returns its length.
    pub fn skip_binary(&mut self) -> io::Result<u64> {
        let length = read_varint(&mut self.source)?;
        self.skip_bytes(length).map(|()| length)
    }

    fn skip_bytes(&mut self, length: u64) -> io::Result<()> {
        let skipped = io::copy(&mut self.source.by_ref().take(length), &mut io::sink())?;
        if skipped == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// Calls `visit` with each field's id and type. It must read or skip the field's value.
    pub fn read_struct(&mut self, mut visit: impl FnMut(&mut Self, i16, u8) -> io::Result<()>) -> io::Result<()> {
        let mut id = 0i16;
        loop {
            let header = read_byte(&mut self.source)?;
            if header & 15 == 0 {
                return Ok(());
            }
            id = match header >> 4 {
                0 => read_zigzag(&mut self.source)? as i16,
                delta => id.wrapping_add(delta.into()),
            };
            visit(self, id, header & 15)?;
        }
    }

    /// Calls `visit` with each item's type. It must read or skip the item.
    pub fn read_list(&mut self, mut visit: impl FnMut(&mut Self, u8) -> io::Result<()>) -> io::Result<()> {
        let header = read_byte(&mut self.source)?;
        let item_count = if header >> 4 == 15 { read_varint(&mut self.source)? } else { (header >> 4).into() };
        (0..item_count).try_for_each(|_| visit(self, header & 15))
    }

    /// Skips a list or map item. A boolean occupies one byte as an item, and none as a field.
    pub fn skip_item(&mut self, value_type: u8) -> io::Result<()> {
        self.skip_field(if matches!(value_type, 1 | 2) { 3 } else { value_type })
    }

    pub fn skip_field(&mut self, value_type: u8) -> io::Result<()> {
        self.depth += 1;
        match value_type {
            _ if self.depth > MAX_DEPTH => return Err(build_invalid_data_error()),
            1 | 2 => {}
            3 => self.skip_bytes(1)?,
            4..=6 => drop(read_varint(&mut self.source)?),
            7 => self.skip_bytes(8)?,
            BINARY => drop(self.skip_binary()?),
            LIST | 10 => self.read_list(Self::skip_item)?,
            11 => {
                let entry_count = read_varint(&mut self.source)?;
                let types = if entry_count > 0 { read_byte(&mut self.source)? } else { 0 };
                (0..entry_count)
                    .try_for_each(|_| self.skip_item(types >> 4).and_then(|()| self.skip_item(types & 15)))?;
            }
            STRUCT => self.read_struct(|thrift, _, field_type| thrift.skip_field(field_type))?,
            13 => self.skip_bytes(16)?,
            _ => return Err(build_invalid_data_error()),
        }
        self.depth -= 1;
        Ok(())
    }
}
