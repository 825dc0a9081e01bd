//! `Read` adapters that verify a decoder's output and retain its errors.

use std::io::{self, Read};

use flate2::Crc;
use snowchute_model::{Diagnostic, Error};

use super::container_format::{format_window_limit_error, is_window_limit_error};
use super::size_limit::DecompressionLimit;

pub const CORRUPT: &str = "it is corrupt or truncated";

/// Prefixes a decoder's first error with `context`, and returns it from every later read. Some decoders would otherwise
/// report a normal end of file next.
pub struct ErrorLatchingReader<'a, R> {
    decoder: R,
    context: Option<&'static str>,
    limit: Option<&'a DecompressionLimit>,
    first_error: Option<Diagnostic>,
}

impl<'a, R: Read> ErrorLatchingReader<'a, R> {
    pub fn new(decoder: R, context: &'static str) -> Self {
        Self { context: Some(context), ..Self::without_context(decoder) }
    }

    /// Wraps a decoder whose error messages are complete.
    pub fn without_context(decoder: R) -> Self {
        Self { decoder, context: None, limit: None, first_error: None }
    }

    /// Counts the decoded bytes against `limit`, for a stream whose size is not known in advance.
    pub fn with_limit(self, limit: &'a DecompressionLimit) -> Self {
        Self { limit: Some(limit), ..self }
    }

    fn decode_bytes(&mut self, buffer: &mut [u8]) -> Result<usize, Diagnostic> {
        let length = self.decoder.read(buffer).map_err(|error| match self.context {
            _ if is_window_limit_error(&error) => Diagnostic::with_source(format_window_limit_error(), error),
            Some(context) => describe_corruption(context, error),
            None => Diagnostic::with_source(error.to_string(), error),
        })?;
        self.limit.map_or(Ok(()), |limit| limit.add_bytes(length as u64))?;
        Ok(length)
    }
}

impl<R: Read> Read for ErrorLatchingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = self.first_error.take().map_or_else(|| self.decode_bytes(buffer), Err);
        result.map_err(|error| io::Error::other(Error::Invalid(self.first_error.insert(error).clone())))
    }
}

/// Fails unless a member has the size, and the CRC-32 if one is given, that its archive states.
pub struct VerifyingReader<R> {
    member: R,
    remaining_bytes: u64,
    checksum: Option<(u32, Crc)>,
}

impl<R: Read> VerifyingReader<R> {
    pub fn new(member: R, size: u64, crc: Option<u32>) -> Self {
        Self { member, remaining_bytes: size, checksum: crc.map(|expected_crc| (expected_crc, Crc::new())) }
    }
}

impl<R: Read> Read for VerifyingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.member.read(buffer)?;
        let has_ended = length == 0 && !buffer.is_empty();
        let remaining =
            self.remaining_bytes.checked_sub(length as u64).filter(|&remaining| remaining == 0 || !has_ended);
        self.remaining_bytes = remaining.ok_or_else(build_size_error)?;
        if let Some((expected_crc, crc)) = &mut self.checksum {
            crc.update(&buffer[..length]);
            if has_ended && crc.sum() != *expected_crc {
                return Err(build_checksum_error());
            }
        }
        Ok(length)
    }
}

pub fn build_size_error() -> io::Error {
    io::Error::other("its size is not the one that the archive states")
}

pub fn build_checksum_error() -> io::Error {
    io::Error::other("its checksum does not match")
}

/// Returns a diagnostic with `context` and the text of `error` as its message, and `error` as its source.
pub fn describe_corruption(context: &str, error: impl std::error::Error + Send + Sync + 'static) -> Diagnostic {
    Diagnostic::with_source(format!("{context} ({error})"), error)
}
