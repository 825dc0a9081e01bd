//! Opens the nested layers of an input, and delivers each selected file to a visitor.

use std::io::{self, Read};

use snowchute_model::{ArchiveOptions, Error, Input, Result};
use snowchute_pgp::{Plaintext, read_plaintext};

use super::container_format::{Compression, ContainerFormat};
use super::content::Content;
use super::member::{Member, Purpose};
use super::member_filter::MemberFilter;
use super::openpgp::{HEAD_BYTES, needs_random_access};
use super::size_limit::DecompressionLimit;
use super::spool::spool_content;
use super::verifying_reader::ErrorLatchingReader;
use super::{member_path, verifying_reader};
use crate::panics::catch_panic;

/// Corruption often causes a parse error before the checksum is reached, so up to this much more is read after an
/// error.
const MAX_DRAIN_BYTES: u64 = 32 << 20;

/// Receives one file. Reading it to its end verifies its checksum. The walker reads whatever the visitor leaves unread.
pub type Visitor<'a> = &'a mut dyn FnMut(&Member, Content) -> Result<()>;

/// Calls `visit` for each selected file of `input`, in stored order, and returns a note that lists the skipped members.
/// Stops at the first error.
pub fn unpack_input(
    input: &Input,
    options: &ArchiveOptions,
    purpose: Purpose,
    visit: Visitor,
) -> Result<Option<String>> {
    let root = Member {
        name: input.name.clone(),
        path: member_path::get_file_name(&input.name).to_owned(),
        ..Member::default()
    };
    let limit = &DecompressionLimit::new(input.blob.get_size());
    let (filter, is_remote) = (MemberFilter::new(options.members.as_ref(), purpose), input.blob.is_remote());
    let mut walker = ArchiveWalker { options, purpose, is_remote, limit, filter, visit };
    let content = Content::from_blob(&input.blob).map_err(|error| root.wrap_error(error))?;
    catch_panic(&input.name, || walker.open_member(&root, content))?;
    walker.filter.summarize_skipped().map_err(|cause| root.build_error(cause))
}

/// Walks one input. The `tar` and `zip` modules add a method for their format, which calls back for each member.
pub struct ArchiveWalker<'a, 'v> {
    pub options: &'a ArchiveOptions,
    pub purpose: Purpose,
    pub is_remote: bool,
    pub limit: &'a DecompressionLimit,
    pub filter: MemberFilter<'a>,
    pub visit: Visitor<'v>,
}

impl ArchiveWalker<'_, '_> {
    pub fn open_member(&mut self, member: &Member, content: Content) -> Result<()> {
        if member.remains_packed {
            return self.deliver_member(member, content);
        }
        let is_only_copied = self.purpose == Purpose::Extract && member.is_in_archive;
        match ContainerFormat::from_signature(content.get_head()) {
            Some(ContainerFormat::Zip) => self.read_zip(member, content),
            Some(ContainerFormat::Tar) => self.read_tar(member, content),
            Some(ContainerFormat::Compressed(compression)) => {
                let mut inner = member.enter_layer()?;
                if matches!(compression, Compression::Xz | Compression::Zstd) {
                    inner = inner.enter_windowed_layer()?;
                }
                if !member.is_in_archive {
                    let path = member_path::strip_compression_suffix(&member.path);
                    inner.path = path.strip_suffix(".zip").unwrap_or(path).to_owned();
                }
                let decoder = compression.create_decoder(content).map_err(|error| member.wrap_error(error))?;
                self.open_stream(
                    &inner,
                    ErrorLatchingReader::new(decoder, verifying_reader::CORRUPT).with_limit(self.limit),
                )
            }
            _ if is_only_copied => self.deliver_member(member, content),
            Some(ContainerFormat::OpenPgp) => self.read_openpgp(member, content),
            Some(ContainerFormat::Unsupported(kind)) => {
                Err(member.build_error(format_args!("{kind} is not read; send zip, tar, gzip, bzip2, xz or zstd")))
            }
            None if matches!(member_path::get_extension(&member.path).as_str(), "pgp" | "gpg") => {
                Err(member.build_error("it is named as an OpenPGP message, but is not one, or is corrupt"))
            }
            // A zip may start with anything, such as a program that extracts it.
            None if member_path::get_extension(&member.path) == "zip" => self.read_zip(member, content),
            None if member_path::is_archive(&member.path) => {
                Err(member.build_error("it is named as a tar, but is not one"))
            }
            None => self.deliver_member(member, content),
        }
    }

    /// Opens the content of `reader`, and then drains it so that its checksum is verified.
    pub fn open_stream(&mut self, member: &Member, mut reader: ErrorLatchingReader<impl Read>) -> Result<()> {
        let content = Content::from_stream(&mut reader).map_err(|error| member.wrap_error(error));
        let result = content.and_then(|content| self.open_member(member, content));
        let drain_bytes = match &result {
            Ok(()) => u64::MAX,
            Err(Error::Output(_) | Error::Internal(_)) => return result,
            Err(_) => MAX_DRAIN_BYTES,
        };
        io::copy(&mut reader.take(drain_bytes), &mut io::sink()).map_err(|error| member.wrap_error(error)).and(result)
    }

    pub fn deliver_member(&mut self, member: &Member, content: Content) -> Result<()> {
        if !self.filter.confirm_file(member, content.get_head())? {
            return Ok(());
        }
        if self.options.pgp.signer.is_some() && !member.is_signed {
            return Err(member.build_error("it has no OpenPGP signature, which `pgp.signer` requires"));
        }
        (self.visit)(member, content)
    }

    fn read_openpgp(&mut self, member: &Member, content: Content) -> Result<()> {
        let blob = content.into_original_blob().map_err(|error| member.wrap_error(error))?;
        let options = self.options;
        let read_result = read_plaintext(&*blob, &options.pgp, |plaintext| {
            self.open_plaintext(member, plaintext)?;
            plaintext.get_content_hash().inspect(|hash| blob.record_plaintext_hash(hash));
            Ok(())
        });
        read_result.map_err(|error| member.wrap_error(error))?
    }

    /// Streams `plaintext`, unless its format needs random access.
    fn open_plaintext(&mut self, member: &Member, plaintext: &mut Plaintext) -> Result<()> {
        let is_signed = member.is_signed || plaintext.is_signed();
        let path = member_path::strip_openpgp_suffix(&member.path).to_owned();
        let inner = Member { path, is_signed, awaits_checksum: true, ..member.enter_layer()? };
        let mut reader = ErrorLatchingReader::without_context(plaintext).with_limit(self.limit);
        let mut head = Vec::new();
        reader.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| member.wrap_error(error))?;
        let stream = head.as_slice().chain(reader);
        if !needs_random_access(&head) {
            return self.open_stream(&inner, ErrorLatchingReader::without_context(stream));
        }
        let blob = spool_content(&member.name, stream)?;
        self.open_member(&inner, Content::from_blob(&blob).map_err(|error| member.wrap_error(error))?)
    }
}
