//! Checks the parts of an xlsx or xlsb file before `calamine` reads them.
//!
//! `calamine` loads some parts entirely into memory, buffers a cell of any length, and stops reading before the
//! checksum at the end of a part.

use std::io::{self, BufRead, BufReader, Read};

use quick_xml::events::Event;
use snowchute_model::Diagnostic;
use zip::{CompressionMethod, ZipArchive};

use super::bounded_xml::BoundedXmlReader;
use super::error::{describe_corruption, wrap_read_error};
use crate::limits::{self, memory};
use crate::unpack::BlobReader;

pub type Package<'a> = ZipArchive<BlobReader<'a>>;

const BUFFER_BYTES: usize = 64 << 10;
/// Typical parts compress about tenfold. A part with a higher ratio than this is parsed to check its cell lengths.
const SUSPICIOUS_RATIO: u64 = 50;
/// The bytes that `calamine` allocates for a shared string in addition to its text, and for each style element.
const SHARED_STRING_BYTES: u64 = 32;
const STYLE_ELEMENT_BYTES: u64 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum PartKind {
    SharedStrings,
    Styles,
    /// The list of sheets, a theme or relationships.
    Metadata,
    Sheet,
}

impl PartKind {
    /// Classifies a part by its lowercase `path`. Returns `None` for a part that is not read, such as an image.
    fn from_path(path: &str, size: u64) -> Option<Self> {
        match path.rsplit(['/', '\\']).next().unwrap_or_default() {
            "sharedstrings.xml" | "sharedstrings.bin" => Some(Self::SharedStrings),
            "styles.xml" | "styles.bin" => Some(Self::Styles),
            "workbook.xml" | "workbook.bin" | "theme1.xml" => Some(Self::Metadata),
            ".rels" | "workbook.xml.rels" | "workbook.bin.rels" => Some(Self::Metadata),
            name if name.ends_with(".rels") || path.contains("pivotcache") => None,
            _ if path.contains("worksheets") => Some(Self::Sheet),
            // The relationships can assign any path to a sheet.
            name => (name.ends_with(".xml") && size > limits::MAX_RECORD_BYTES as u64).then_some(Self::Sheet),
        }
    }

    /// Fails if the part must be held in memory, and `byte_count` exceeds its limit.
    fn check_memory_limit(self, byte_count: u64) -> Result<(), Diagnostic> {
        let (description, limit_bytes) = match self {
            Self::SharedStrings => ("its shared strings", limits::MAX_WORKBOOK_BUFFER_BYTES),
            Self::Styles => ("its styles", limits::MAX_WORKBOOK_BUFFER_BYTES),
            Self::Metadata => ("its list of sheets and names", limits::MAX_RECORD_BYTES as u64),
            Self::Sheet => return Ok(()),
        };
        if byte_count > limit_bytes {
            let limit_mib = limit_bytes >> 20;
            return Err(format!(
                "{description} must be held in memory, and exceed the limit of {limit_mib} MiB; save it as CSV"
            )
            .into());
        }
        memory::reserve_bytes(byte_count);
        Ok(())
    }
}

pub fn check_parts(package: &mut Package) -> Result<(), Diagnostic> {
    for index in 0..package.len() {
        let path = package.name_for_index(index).and_then(Result::ok).unwrap_or_default().to_lowercase();
        // An encrypted or unreadable part fails here only if it is needed.
        let size = package.by_index_raw(index).map_or(0, |part| part.size());
        let Some(part_kind) = PartKind::from_path(&path, size) else { continue };
        part_kind.check_memory_limit(size)?;
        let part = open_part(package, index)?;
        let is_suspicious = size > limits::MAX_RECORD_BYTES as u64 && size / SUSPICIOUS_RATIO > part.compressed_size();
        let mut part = part.take(size.saturating_add(1));
        let must_parse = match part_kind {
            _ if path.ends_with(".bin") => check_binary_records(&mut part, part_kind).map(|()| false)?,
            PartKind::Styles => check_styles(&mut part).map(|()| false)?,
            _ => is_suspicious || !scan_xml(&mut part, part_kind)?,
        };
        let unread_length = part.limit();
        drop(part);
        let unread_length = if must_parse {
            memory::reserve_bytes(memory::COPIES_IN_FLIGHT * limits::MAX_RECORD_BYTES as u64);
            let mut part = open_part(package, index)?.take(size.saturating_add(1));
            check_cell_lengths(&mut part, part_kind)?;
            part.limit()
        } else {
            unread_length
        };
        if unread_length != 1 {
            return Err(describe_corruption(format_args!("{path} does not have its declared size")));
        }
    }
    Ok(())
}

pub fn open_part<'p, 'a>(
    package: &'p mut Package<'a>,
    index: usize,
) -> Result<zip::read::ZipFile<'p, BlobReader<'a>>, Diagnostic> {
    use CompressionMethod::{Deflate64, Deflated, Stored};
    // Other methods have an unbounded window size, and the workbook formats do not allow them.
    let method = package.by_index_raw(index).map_err(wrap_read_error)?.compression();
    match method {
        Stored | Deflated | Deflate64 => package.by_index(index).map_err(wrap_read_error),
        _ => Err(describe_corruption(format_args!("a part has the compression method {method}"))),
    }
}

/// Scans a part without parsing it. Returns `false` at more than `limits::MAX_RECORD_BYTES` with no row or string end
/// tag, which may be an oversized cell.
fn scan_xml(part: impl Read, part_kind: PartKind) -> Result<bool, Diagnostic> {
    let mut part = BufReader::with_capacity(BUFFER_BYTES, part);
    let end_tag = memchr::memmem::Finder::new(if part_kind == PartKind::SharedStrings { "si>" } else { "row>" });
    let (mut bytes_since_end_tag, mut memory_bytes) = (0, 0);
    loop {
        let chunk = part.fill_buf().map_err(wrap_read_error)?;
        let length = chunk.len();
        bytes_since_end_tag = if end_tag.find(chunk).is_some() { 0 } else { bytes_since_end_tag + length };
        if length == 0 || bytes_since_end_tag > limits::MAX_RECORD_BYTES {
            return Ok(length == 0);
        }
        if part_kind == PartKind::SharedStrings {
            // Each string has a start tag and an end tag.
            memory_bytes += end_tag.find_iter(chunk).count() as u64 * SHARED_STRING_BYTES / 2;
            part_kind.check_memory_limit(memory_bytes)?;
        }
        part.consume(length);
    }
}

/// Parses a sheet or the shared strings, and fails on a cell, string or tag that is over the limit.
fn check_cell_lengths(part: impl Read, part_kind: PartKind) -> Result<(), Diagnostic> {
    let (mut xml, mut memory_bytes) = (BoundedXmlReader::new(part), 0);
    loop {
        match xml.read_event()? {
            Event::Start(tag) if matches!(tag.local_name().as_ref(), "c" | "si") => {
                xml.skip_inner_element()?;
                memory_bytes += SHARED_STRING_BYTES;
                part_kind.check_memory_limit(memory_bytes)?;
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

/// Checks the estimated memory of the styles. Each cell format holds a copy of its font name and number format.
fn check_styles(part: impl Read) -> Result<(), Diagnostic> {
    let mut xml = BoundedXmlReader::new(part);
    let (mut element_count, mut format_count, mut max_length) = (0, 0, 0);
    loop {
        match xml.read_event()? {
            Event::Start(tag) => {
                element_count += 1;
                match tag.local_name().as_ref() {
                    "xf" => format_count += 1,
                    "name" | "family" | "numFmt" => max_length = max_length.max(tag.len() as u64),
                    _ => {}
                }
                PartKind::Styles.check_memory_limit(element_count * STYLE_ELEMENT_BYTES + format_count * max_length)?;
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

/// Checks the length of each xlsb record, because `calamine` allocates the declared length before reading the body.
fn check_binary_records(part: impl Read, part_kind: PartKind) -> Result<(), Diagnostic> {
    let mut part = BufReader::with_capacity(BUFFER_BYTES, part);
    let mut record_count = 0;
    while !part.fill_buf().map_err(wrap_read_error)?.is_empty() {
        let length = read_record_length(&mut part).map_err(wrap_read_error)?;
        if length > limits::MAX_RECORD_BYTES {
            return Err(format!("a record is longer than the limit of {} MiB", limits::MAX_RECORD_BYTES >> 20).into());
        }
        match part.buffer().len() >= length {
            true => part.consume(length),
            false => {
                io::copy(&mut part.by_ref().take(length as u64), &mut io::sink()).map_err(wrap_read_error)?;
            }
        }
        record_count += 1;
        let record_bytes = if part_kind == PartKind::Styles { STYLE_ELEMENT_BYTES } else { SHARED_STRING_BYTES };
        part_kind.check_memory_limit(record_count * record_bytes)?;
    }
    Ok(())
}

fn read_record_length(part: &mut impl Read) -> io::Result<usize> {
    let mut read_varint = |max_length: usize| {
        let (mut value, mut byte) = (0, [0]);
        for index in 0..max_length {
            part.read_exact(&mut byte)?;
            value |= usize::from(byte[0] & 0x7F) << (7 * index);
            if byte[0] < 0x80 {
                break;
            }
        }
        Ok(value)
    };
    read_varint(2).and_then(|_record_type| read_varint(4))
}
