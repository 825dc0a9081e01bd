//! One entry of a zip's central directory.

use std::io::{self, Read, Seek, SeekFrom};

use encoding_rs::Encoding;
use zip::CompressionMethod;
use zip::read::{OwnedZipFileEntry, ZipFileEntry};

use crate::unpack::blob_reader::BlobReader;
use crate::unpack::member_filter::EntryKind;
use crate::unpack::member_path;

/// The fixed part of the header before each member's bytes.
const LOCAL_HEADER_BYTES: usize = 30;

/// A compact form of the `zip` crate's entry, since a directory may have very many.
pub struct ZipEntry {
    pub name: String,
    pub kind: EntryKind,
    pub header_start: u64,
    pub compressed_size: u64,
    pub size: u64,
    pub crc: u32,
    pub method: Method,
}

pub enum Method {
    Stored,
    Deflate,
    /// Decoded by this crate, so that the window limit applies.
    Xz,
    /// An encrypted member or a rare method, which the `zip` crate decodes.
    Other(Box<OwnedZipFileEntry>),
}

impl ZipEntry {
    pub fn new(directory_entry: ZipFileEntry, code_page: Option<&'static Encoding>) -> Self {
        let name = member_path::decode_name(directory_entry.name_raw(), code_page).unwrap_or_else(|| {
            match directory_entry.name() {
                Ok(in_cp437) => in_cp437.into_owned(),
                Err(_) => String::from_utf8_lossy(directory_entry.name_raw()).into_owned(),
            }
        });
        let (compressed_size, size) = (directory_entry.compressed_size(), directory_entry.size());
        // The decoded name is tested, since in some code pages a character can end with the byte of `\`.
        let kind = match name.ends_with(['/', '\\']) && size == 0 {
            true => EntryKind::Directory,
            false if directory_entry.is_symlink() => EntryKind::Special,
            false => EntryKind::File,
        };
        let (header_start, crc) = (directory_entry.header_start(), directory_entry.crc32());
        let method = match (directory_entry.encrypted(), directory_entry.compression()) {
            (false, CompressionMethod::Stored) => Method::Stored,
            // Some writers store no bytes for an empty file, regardless of its method.
            (false, _) if compressed_size == 0 => Method::Stored,
            (false, CompressionMethod::Deflated) => Method::Deflate,
            (false, CompressionMethod::Xz) => Method::Xz,
            _ => Method::Other(Box::new(directory_entry.into())),
        };
        Self { name, kind, header_start, compressed_size, size, crc, method }
    }

    /// Returns whether the member's decoder may allocate a large window or model.
    pub fn has_window(&self) -> bool {
        use CompressionMethod::{Lzma, Ppmd, Xz, Zstd};
        match &self.method {
            Method::Stored | Method::Deflate => false,
            Method::Xz => true,
            Method::Other(directory_entry) => matches!(directory_entry.compression(), Lzma | Ppmd | Xz | Zstd),
        }
    }

    /// Returns the lowest offset at which the next member can start.
    pub fn get_min_end_offset(&self) -> u64 {
        self.header_start.saturating_add(LOCAL_HEADER_BYTES as u64).saturating_add(self.compressed_size)
    }

    /// Returns a reader of the member's stored bytes. Fails if no local header is at `header_start`.
    pub fn open_compressed<'r, 'b>(&self, zip: &'r mut BlobReader<'b>) -> io::Result<io::Take<&'r mut BlobReader<'b>>> {
        let mut header = [0; LOCAL_HEADER_BYTES];
        zip.seek(SeekFrom::Start(self.header_start))?;
        zip.read_exact(&mut header)?;
        let [b'P', b'K', 3, 4, .., name_low, name_high, extra_low, extra_high] = header else {
            return Err(io::Error::other("its local header is not at the offset in the directory"));
        };
        let lengths = [[name_low, name_high], [extra_low, extra_high]].map(u16::from_le_bytes);
        zip.seek_relative(lengths.into_iter().map(i64::from).sum())?;
        Ok(zip.take(self.compressed_size))
    }
}
