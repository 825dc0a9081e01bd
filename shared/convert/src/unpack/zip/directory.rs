//! Reads a zip's central directory.

use std::io::{self, Read, Seek, SeekFrom};

use encoding_rs::Encoding;
use snowchute_model::Result;
use zip::read::Config;
use zip::result::ZipError;
use zip::unstable::read::ZipIterable;

use super::entry::ZipEntry;
use crate::limits;
use crate::unpack::blob_reader::BlobReader;
use crate::unpack::member::Member;
use crate::unpack::member_filter::{MemberFilter, format_directory_limit_error};
use crate::unpack::verifying_reader::{CORRUPT, describe_corruption};

/// Returns the entries in stored order. `ZipArchive` would read them all before any limit could apply, and retain only
/// one of those that share a name.
pub fn read_entries(
    reader: &mut BlobReader,
    archive: &Member,
    code_page: Option<&'static Encoding>,
    filter: &mut MemberFilter,
) -> Result<Vec<ZipEntry>> {
    let to_error = |error| match error {
        ZipError::UnsupportedArchive(_) => {
            archive.build_error("it is one part of a split zip; send the complete zip as one file")
        }
        _ => archive.build_error(describe_corruption(&format!("it is not a zip, or {CORRUPT}"), error)),
    };
    let mut directory = ZipIterable::try_new(&mut *reader, Config::default()).map_err(to_error)?;
    filter.count_entries(archive, directory.len())?;
    let mut entries: Vec<ZipEntry> = Vec::with_capacity(directory.len());
    let (mut start, mut last_position) = (None, None);
    for directory_entry in directory.files().map_err(to_error)? {
        let directory_entry = directory_entry.map_err(to_error)?;
        let position = directory_entry.central_header_start();
        if position - *start.get_or_insert(position) > limits::MAX_DIRECTORY_BYTES {
            return Err(archive.build_error(format_directory_limit_error()));
        }
        entries.push(ZipEntry::new(directory_entry, code_page));
        last_position = Some(position);
    }
    if last_position.is_some_and(|position| has_next_header(reader, position).unwrap_or(false)) {
        return Err(archive.build_error("its directory has more members than it counts; write it as a Zip64 archive"));
    }
    entries.sort_unstable_by_key(|entry| entry.header_start);
    if entries.windows(2).any(|pair| pair[0].get_min_end_offset() > pair[1].header_start) {
        return Err(archive.build_error("its members overlap, as those of a zip bomb do"));
    }
    Ok(entries)
}

/// Returns whether another directory header follows the one at `position`. Some writers let the 16-bit member count
/// overflow.
fn has_next_header(reader: &mut BlobReader, position: u64) -> io::Result<bool> {
    let (mut header, mut signature) = ([0; 46], [0; 4]);
    reader.seek(SeekFrom::Start(position))?;
    reader.read_exact(&mut header)?;
    // The lengths of the name, the extra field and the comment.
    let lengths = header[28..34].as_chunks().0.iter().map(|bytes| i64::from(u16::from_le_bytes(*bytes)));
    reader.seek_relative(lengths.sum())?;
    reader.read_exact(&mut signature).map(|()| signature == *b"PK\x01\x02")
}

/// A zip that is a single document to its user.
pub enum Package {
    Workbook,
    Document,
}

/// Detects an Office or OpenDocument file. `head` holds the zip's first bytes, where OpenDocument stores its media
/// type.
pub fn detect_package(entries: &[ZipEntry], head: &[u8]) -> Option<Package> {
    let has_entry = |prefix: &str| {
        let is_named = |name: &[u8]| {
            name.get(..prefix.len()).is_some_and(|name_prefix| name_prefix.eq_ignore_ascii_case(prefix.as_bytes()))
        };
        entries.iter().any(|entry| is_named(entry.name.as_bytes()))
    };
    let has_media_type = |media_type: &str| memchr::memmem::find(head, media_type.as_bytes()).is_some();
    if has_entry("[Content_Types].xml") {
        let is_workbook = has_entry("xl/") || has_entry("xl\\");
        is_workbook
            .then_some(Package::Workbook)
            .or((has_entry("word/") || has_entry("ppt/")).then_some(Package::Document))
    } else if has_entry("mimetype") && has_entry("META-INF/") {
        let is_document = ["opendocument.text", "opendocument.presentation", "opendocument.graphics", "epub+zip"];
        Some(if is_document.into_iter().any(has_media_type) { Package::Document } else { Package::Workbook })
    } else {
        None
    }
}
