//! Reads a zip: first its central directory, and then the selected members in stored order.

mod directory;
mod entry;
mod inflater;

use std::io::{self, Read};

use flate2::bufread::DeflateDecoder;
use snowchute_model::Result;
use snowchute_model::sniff::ZIP_MAGIC;
use zip::read::OwnedZipFileEntry;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipReadOptions};

use super::blob_reader::BlobReader;
use super::container_format::{Compression, format_window_limit_error};
use super::content::Content;
use super::member::{Member, Purpose};
use super::member_filter::MemberFilter;
use super::verifying_reader::{CORRUPT, ErrorLatchingReader, VerifyingReader, describe_corruption};
use super::walker::ArchiveWalker;
use crate::limits;
use directory::Package;
use entry::{Method, ZipEntry};
use inflater::Inflater;

/// ZipCrypto's password check accepts one wrong password in 256.
const CORRUPT_OR_WRONG_PASSWORD: &str = "`password` is wrong, or it is corrupt";

impl ArchiveWalker<'_, '_> {
    pub(super) fn read_zip(&mut self, member: &Member, mut content: Content) -> Result<()> {
        let head = content.get_head().to_vec();
        let blob = content.load_blob().map_err(|error| member.wrap_error(error))?;
        let mut archive = member.enter_layer()?;
        archive.buffered_bytes += if content.is_stream() { blob.get_size() } else { 0 };
        if archive.buffered_bytes > limits::MAX_BUFFERED_BYTES {
            let mebibytes = limits::MAX_BUFFERED_BYTES >> 20;
            return Err(member.build_error(format_args!("with the zips around it, it has more than {mebibytes} MiB")));
        }
        let mut reader = content.into_reader(&*blob);
        let entries = directory::read_entries(&mut reader, &archive, self.options.name_encoding, &mut self.filter)?;
        match (directory::detect_package(&entries, &head), self.purpose) {
            (None, _) => {}
            (Some(Package::Document), Purpose::Load) => {
                return Err(member.build_error("it is a document or a presentation, which has no rows to load"));
            }
            (Some(_), _) => {
                drop(reader);
                return self
                    .deliver_member(member, Content::from_blob(&blob).map_err(|error| member.wrap_error(error))?);
            }
        }

        // Only the last directory is read, so the members of a zip that precedes it would be lost.
        if head.starts_with(ZIP_MAGIC) && entries.first().is_none_or(|entry| entry.header_start > 0) {
            return Err(
                archive.build_error("it starts with a member that its directory omits; it may be two zips joined")
            );
        }

        // Errors that the directory reveals are returned before any member is delivered.
        let mut dry_run_filter = MemberFilter::new(self.options.members.as_ref(), self.purpose);
        let mut selected = Vec::new();
        for entry in &entries {
            if dry_run_filter.select_entry(&archive, &entry.name, entry.kind)?.is_some() {
                self.limit.add_bytes(entry.size).map_err(|cause| archive.build_error(cause))?;
                selected.push(entry);
            }
        }
        drop(dry_run_filter);

        self.filter.enter_archive(&archive);
        let mut inflater = Inflater::new(self.purpose, self.is_remote);
        let mut next_entries = selected.into_iter().skip(1);
        for entry in &entries {
            if let Some(member) = self.filter.select_entry(&archive, &entry.name, entry.kind)? {
                self.read_zip_member(&member, entry, next_entries.next(), &mut reader, &mut inflater)?;
            }
        }
        Ok(())
    }

    fn read_zip_member(
        &mut self,
        member: &Member,
        entry: &ZipEntry,
        next: Option<&ZipEntry>,
        zip: &mut BlobReader,
        inflater: &mut Inflater,
    ) -> Result<()> {
        let to_corrupt_error = |error: io::Error| member.build_error(describe_corruption(CORRUPT, error));
        if let Method::Deflate = entry.method
            && let Some(inflated) = inflater.inflate_entry(entry, next, zip).map_err(to_corrupt_error)?
        {
            return self.open_member(member, Content::from_buffered(inflated).map_err(to_corrupt_error)?);
        }
        let member = &if entry.has_window() { member.enter_windowed_layer()? } else { member.clone() };
        let mut compressed = entry.open_compressed(zip).map_err(to_corrupt_error)?;
        let decoder: Box<dyn Read> = match &entry.method {
            Method::Stored => Box::new(compressed),
            Method::Deflate => Box::new(DeflateDecoder::new(compressed)),
            Method::Xz => Compression::Xz.create_decoder(compressed).map_err(to_corrupt_error)?,
            Method::Other(directory_entry) => {
                let has_readable_window =
                    directory_entry.compression() == CompressionMethod::Lzma && !directory_entry.encrypted();
                if has_readable_window
                    && read_lzma_window_size(&mut compressed).map_err(to_corrupt_error)?.min(entry.size)
                        > limits::MAX_WINDOW_BYTES
                {
                    return Err(member.build_error(format_window_limit_error()));
                }
                // A decoder fills no more of its window than the member's size.
                let has_unchecked_window =
                    matches!(directory_entry.compression(), CompressionMethod::Lzma | CompressionMethod::Xz);
                if has_unchecked_window && directory_entry.encrypted() && entry.size > limits::MAX_WINDOW_BYTES {
                    let limit_mib = limits::MAX_WINDOW_BYTES >> 20;
                    return Err(member.build_error(format_args!(
                        "an encrypted LZMA or xz member may unpack to at most {limit_mib} MiB; compress it with Deflate"
                    )));
                }
                return self.read_with_zip_crate(member, directory_entry, zip);
            }
        };
        self.open_stream(
            member,
            ErrorLatchingReader::new(VerifyingReader::new(decoder, entry.size, Some(entry.crc)), CORRUPT),
        )
    }

    fn read_with_zip_crate(
        &mut self,
        member: &Member,
        entry: &OwnedZipFileEntry,
        reader: &mut BlobReader,
    ) -> Result<()> {
        let password = self.options.password.as_deref().map(str::as_bytes);
        if entry.encrypted() && password.is_none() {
            return Err(member.build_error("it is encrypted; set `password` to the secret that opens it"));
        }
        if !zip::SUPPORTED_COMPRESSION_METHODS.contains(&entry.compression())
            && entry.compression() != CompressionMethod::Lzma
        {
            let method = entry.compression();
            return Err(member.build_error(format_args!("its compression method, {method}, is not read; use Deflate")));
        }
        let open_result = entry.as_ref().with_reader(reader, ZipReadOptions::new().password(password));
        let decoder = open_result.map_err(|error| match error {
            ZipError::InvalidPassword => member.build_error("the secret in `password` does not open it"),
            other => member.wrap_error(other),
        })?;
        let context = if entry.encrypted() { CORRUPT_OR_WRONG_PASSWORD } else { CORRUPT };
        self.open_stream(member, ErrorLatchingReader::new(VerifyingReader::new(decoder, entry.size(), None), context))
    }
}

fn read_lzma_window_size(mut compressed: impl Read) -> io::Result<u64> {
    let mut header = [0; 9];
    compressed.read_exact(&mut header)?;
    let [_, _, _, _, _, window @ ..] = header;
    Ok(u32::from_le_bytes(window).into())
}
