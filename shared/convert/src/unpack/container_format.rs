//! Detects archives and compression by their signatures, and creates decoders.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;

use crate::limits::MAX_WINDOW_BYTES;

pub enum ContainerFormat {
    Zip,
    Tar,
    Compressed(Compression),
    OpenPgp,
    Unsupported(&'static str),
}

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl ContainerFormat {
    pub fn from_signature(head: &[u8]) -> Option<Self> {
        Some(match head {
            // A tar starts with a file name, which could match any signature.
            _ if is_tar_header(head) => Self::Tar,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => Self::Zip,
            [0x1F, 0x8B, ..] => Self::Compressed(Compression::Gzip),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] | [b'B', b'Z', b'h', _, 0x17, 0x72, ..] => {
                Self::Compressed(Compression::Bzip2)
            }
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Self::Compressed(Compression::Xz),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Self::Compressed(Compression::Zstd),
            [b'7', b'z', 0xBC, 0xAF, ..] => Self::Unsupported("7z"),
            [b'R', b'a', b'r', b'!', 0x1A, 7, ..] => Self::Unsupported("RAR"),
            [0x04, 0x22, 0x4D, 0x18, ..] => Self::Unsupported("LZ4"),
            [0x1F, 0x9D, ..] => Self::Unsupported("Unix compress (.Z)"),
            _ if snowchute_pgp::is_openpgp_message(head) => Self::OpenPgp,
            _ => return None,
        })
    }
}

/// The oldest tars have no signature, but every header has a checksum.
fn is_tar_header(head: &[u8]) -> bool {
    let Some(block) = head.get(..size_of::<tar::Header>()).filter(|block| block.contains(&0)) else { return false };
    let stored = tar::Header::from_byte_slice(block);
    let mut recomputed = stored.clone();
    recomputed.set_cksum();
    stored.cksum().is_ok_and(|sum| recomputed.cksum().is_ok_and(|expected| expected == sum))
}

impl Compression {
    /// Returns a decoder that reads every concatenated stream of `compressed`.
    pub fn create_decoder<'a>(self, compressed: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        const INPUT_BUFFER_BYTES: usize = 64 << 10;
        Ok(match self {
            Self::Gzip => Box::new(MultiGzipReader(Some(GzDecoder::new(BufReader::with_capacity(
                INPUT_BUFFER_BYTES,
                compressed,
            ))))),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(compressed)),
            Self::Xz => {
                // The decoder's memory limit includes its own tables.
                let kibibytes = (MAX_WINDOW_BYTES >> 10) as u32 + 1024;
                Box::new(lzma_rust2::XzReader::new_mem_limit(compressed, true, kibibytes))
            }
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(compressed)?;
                decoder.window_log_max(MAX_WINDOW_BYTES.ilog2())?;
                Box::new(decoder)
            }
        })
    }
}

/// Returns whether `error` is due to the window limit. zstd's errors can be distinguished only by their text.
pub fn is_window_limit_error(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory || error.to_string().contains("too much memory")
}

pub fn format_window_limit_error() -> String {
    format!("unpacking it needs a window of more than {} MiB; compress it at a lower level", MAX_WINDOW_BYTES >> 20)
}

/// Unlike `flate2::MultiGzDecoder`, accepts the zeros that `bsdtar` pads its output with.
struct MultiGzipReader<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for MultiGzipReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.0 {
            let length = decoder.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let has_more = skip_zeros(decoder.get_mut())?;
            self.0 = self.0.take().filter(|_| has_more).map(|finished| GzDecoder::new(finished.into_inner()));
        }
        Ok(0)
    }
}

/// Consumes the leading zeros of `stream`, and returns whether any bytes follow them.
fn skip_zeros(stream: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffered = stream.fill_buf()?;
        match buffered.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!buffered.is_empty()),
            zero_count => stream.consume(zero_count),
        }
    }
}
