//! Reads the header of an Avro container file, and decompresses its blocks.

use std::io::{self, BufRead, Read};

use foldhash::HashMap;
use snowchute_model::sniff::AVRO_MAGIC;

use crate::limits;
use crate::read::varint::{decode_zigzag, try_read_varint};
use crate::unpack::Compression;

pub const SCHEMA_KEY: &str = "avro.schema";

pub const CODEC_KEY: &str = "avro.codec";

pub type Metadata = HashMap<Vec<u8>, Vec<u8>>;

/// The sync marker that ends the header and each block.
pub type SyncMarker = [u8; 16];

pub fn read_array<const N: usize>(stream: &mut dyn BufRead) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn read_long(stream: &mut dyn BufRead) -> io::Result<i64> {
    try_read_varint(stream)?.map(decode_zigzag).ok_or(io::ErrorKind::UnexpectedEof.into())
}

pub fn read_size(stream: &mut dyn BufRead) -> io::Result<usize> {
    read_long(stream)?.try_into().map_err(|_| io::ErrorKind::UnexpectedEof.into())
}

pub fn read_header(stream: &mut dyn BufRead) -> io::Result<(Metadata, SyncMarker)> {
    let mut header = stream.take(limits::MAX_RECORD_BYTES as u64);
    if read_array::<4>(&mut header)? != AVRO_MAGIC {
        return Err(io::Error::other("it is not an Avro container file"));
    }
    let read_bytes = |header: &mut dyn BufRead| {
        let (length, mut bytes) = (read_size(header)?, Vec::new());
        header.take(length as u64).read_to_end(&mut bytes).map(|_| bytes)
    };
    let mut metadata = HashMap::default();
    loop {
        let entry_count = read_long(&mut header)?;
        match entry_count {
            0 => return Ok((metadata, read_array(&mut header)?)),
            ..0 => drop(read_long(&mut header)?),
            _ => {}
        }
        for _ in 0..entry_count.unsigned_abs() {
            let (key, value) = (read_bytes(&mut header)?, read_bytes(&mut header)?);
            if key == SCHEMA_KEY.as_bytes() || key == CODEC_KEY.as_bytes() {
                metadata.insert(key, value);
            }
        }
    }
}

pub fn decompress_block<'a>(codec: &str, block: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match codec {
        "null" => Box::new(block),
        "deflate" => Box::new(flate2::bufread::DeflateDecoder::new(block)),
        "zstandard" => Compression::Zstd.create_decoder(block)?,
        "bzip2" => Compression::Bzip2.create_decoder(block)?,
        "xz" => Compression::Xz.create_decoder(block)?,
        "snappy" => Box::new(io::Cursor::new(decompress_snappy(block)?)),
        _ => return Err(io::Error::other(format!("its Avro codec, `{}`, is unknown", codec.escape_default()))),
    })
}

/// Decompresses a Snappy block in memory, since the format cannot be streamed. The size in its header is checked first.
fn decompress_snappy(block: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    block.take(limits::MAX_BUFFERED_BYTES + 1).read_to_end(&mut bytes)?;
    if snap::raw::decompress_len(&bytes)?.max(bytes.len()) as u64 > limits::MAX_BUFFERED_BYTES {
        return Err(io::Error::other(format!(
            "a Snappy block is over the limit of {} MiB",
            limits::MAX_BUFFERED_BYTES >> 20
        )));
    }
    // Avro appends the CRC-32 of the uncompressed bytes to the block.
    let (compressed, expected_crc) = bytes.split_last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
    let decompressed = snap::raw::Decoder::new().decompress_vec(compressed)?;
    match libdeflater::crc32(&decompressed) == u32::from_be_bytes(*expected_crc) {
        true => Ok(decompressed),
        false => Err(io::Error::other("the file is corrupt: the checksum of a Snappy block does not match")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verifies_snappy_checksum() {
        let mut block = b"records".to_vec();
        apache_avro::Codec::Snappy.compress(&mut block).unwrap();
        assert_eq!(decompress_snappy(&block[..]).unwrap(), b"records");
        *block.last_mut().unwrap() ^= 1;
        assert!(decompress_snappy(&block[..]).unwrap_err().to_string().contains("checksum"));
        assert_eq!(decompress_snappy(&[0][..]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}
