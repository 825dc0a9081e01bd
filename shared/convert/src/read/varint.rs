//! Decodes the LEB128 and zigzag integers that Avro, Thrift and Parquet's encodings share.

use std::io::{self, Read};

/// Decodes an unsigned integer from the bytes that `next_byte` returns. Returns `None` if the bytes end first, or if
/// the integer is longer than 10 bytes.
#[inline(always)]
pub fn decode_varint(mut next_byte: impl FnMut() -> Option<u8>) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = next_byte()?;
        value |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Reads an unsigned integer from `source`. Returns `None` if it is longer than 10 bytes.
pub fn try_read_varint(mut source: impl Read) -> io::Result<Option<u64>> {
    let (mut byte, mut read_result) = ([0], Ok(()));
    let value = decode_varint(|| {
        read_result = source.read_exact(&mut byte);
        read_result.is_ok().then_some(byte[0])
    });
    read_result.map(|()| value)
}

#[inline(always)]
pub fn decode_zigzag(bits: u64) -> i64 {
    (bits >> 1).cast_signed() ^ -(bits & 1).cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinguishes_truncated_and_overlong_integers() {
        assert_eq!(try_read_varint(&[0xD7, 0x04][..]).unwrap().map(decode_zigzag), Some(-300));
        assert_eq!(try_read_varint(&[0x80][..]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        assert_eq!(try_read_varint(&[0x80; 11][..]).unwrap(), None);
    }
}
