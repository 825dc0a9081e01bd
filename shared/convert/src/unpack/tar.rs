//! Reads a tar sequentially, in one pass.

use std::cell::Cell;
use std::io::{self, Read};

use encoding_rs::WINDOWS_1252;
use snowchute_model::Result;
use tar::{Archive, Entry, EntryType};

use super::content::Content;
use super::member::Member;
use super::member_filter::EntryKind;
use super::member_path;
use super::verifying_reader::{CORRUPT, ErrorLatchingReader, VerifyingReader, describe_corruption};
use super::walker::ArchiveWalker;

/// The limit on the bytes between two members. The `tar` crate buffers long names and attributes of any size.
const MAX_HEADER_BYTES: u64 = 4 << 20;
const BLOCK_BYTES: u64 = 512;

impl ArchiveWalker<'_, '_> {
    pub(super) fn read_tar(&mut self, member: &Member, content: Content) -> Result<()> {
        let archive = Member { awaits_checksum: member.layer_count > 0, ..member.enter_layer()? };
        self.filter.enter_archive(&archive);
        let to_corrupt_error = |error: io::Error| archive.build_error(describe_corruption(CORRUPT, error));
        let remaining_bytes = Cell::new(0);
        let mut tar = Archive::new(LimitedReader { stream: content, remaining_bytes: &remaining_bytes });
        // Otherwise only the first of several concatenated tars is read.
        tar.set_ignore_zeros(true);
        let mut entries = tar.entries().map_err(to_corrupt_error)?;
        loop {
            remaining_bytes.set(MAX_HEADER_BYTES);
            let Some(mut entry) = entries.next().transpose().map_err(to_corrupt_error)? else { break };
            remaining_bytes.set(u64::MAX);
            self.read_tar_entry(&archive, &mut entry)?;
            io::copy(&mut entry, &mut io::sink()).map_err(to_corrupt_error)?;
        }
        if MAX_HEADER_BYTES - remaining_bytes.get() < BLOCK_BYTES {
            return Err(to_corrupt_error(io::Error::other("it has no closing block")));
        }
        Ok(())
    }

    fn read_tar_entry(&mut self, archive: &Member, entry: &mut Entry<impl Read>) -> Result<()> {
        self.filter.count_entries(archive, 1)?;
        let raw_name = entry.path_bytes();
        let name = member_path::decode_name(&raw_name, self.options.name_encoding)
            .unwrap_or_else(|| WINDOWS_1252.decode_without_bom_handling(&raw_name).0.into_owned());
        let (entry_type, size) = (entry.header().entry_type(), entry.size());
        if entry_type == EntryType::GNUSparse {
            self.limit.add_bytes(size).map_err(|cause| archive.build_error(cause))?;
        }
        let kind = match entry_type {
            _ if name.ends_with('/') => EntryKind::Directory,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => EntryKind::File,
            EntryType::Directory | EntryType::XGlobalHeader => EntryKind::Directory,
            EntryType::Link => EntryKind::HardLink,
            _ => EntryKind::Special,
        };
        if name.contains("GNUSparseFile.") {
            return Err(
                archive.build_error("it has a sparse member in the pax form, which is not read; pack it as a zip")
            );
        }
        let Some(member) = self.filter.select_entry(archive, &name, kind)? else { return Ok(()) };
        self.open_stream(&member, ErrorLatchingReader::new(VerifyingReader::new(entry, size, None), CORRUPT))
    }
}

/// Unlike `Take`, its limit can be changed while the `tar` crate owns it, and reaching it is an error.
struct LimitedReader<'a> {
    stream: Content<'a>,
    remaining_bytes: &'a Cell<u64>,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        let build_limit_error = || io::Error::other(format!("a header has more than {} MiB", MAX_HEADER_BYTES >> 20));
        self.remaining_bytes.set(self.remaining_bytes.get().checked_sub(length as u64).ok_or_else(build_limit_error)?);
        Ok(length)
    }
}
