//! A file in an input, with the state of the layers that enclose it.

use snowchute_model::{Diagnostic, Error, Result};

use crate::limits;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Every layer is unpacked, and by default only data files are selected.
    Load,
    /// Members keep their bytes, and their paths must be safe to write to.
    Extract,
}

/// A member of an archive, or the input itself.
#[derive(Clone, Default)]
pub struct Member {
    /// The member's name in messages.
    pub name: String,
    /// The path from the root of the input, through any nested archives. It is unique within the input.
    pub path: String,
    /// Whether the checksum that covers it comes after later members, as in a `.tar.gz` or an OpenPGP message.
    pub awaits_checksum: bool,
    /// From `members`, if that matched it or an archive around it.
    pub(super) captures: Option<Vec<(String, String)>>,
    /// Whether an archive holds it.
    pub(super) is_in_archive: bool,
    /// Whether to deliver the member without decompressing or opening it.
    pub(super) remains_packed: bool,
    /// Whether only its name, such as `LICENSE.txt`, indicates that it is not data.
    pub(super) is_presumed_document: bool,
    /// Whether an enclosing OpenPGP message fails unless a key in `pgp.signer` signed it.
    pub(super) is_signed: bool,
    pub(super) layer_count: usize,
    pub(super) windowed_layer_count: usize,
    /// The total size of the enclosing zips that are buffered in memory.
    pub(super) buffered_bytes: u64,
}

impl Member {
    /// Returns the name and value of each capture in `members`.
    pub fn get_captures(&self) -> &[(String, String)] {
        self.captures.as_deref().unwrap_or_default()
    }

    pub(super) fn build_error(&self, cause: impl Into<Diagnostic>) -> Error {
        Error::from_diagnostic(&self.name, cause)
    }

    pub(super) fn wrap_error(&self, source: impl std::error::Error + Send + Sync + 'static) -> Error {
        Error::from_source(&self.name, source)
    }

    pub(super) fn enter_windowed_layer(&self) -> Result<Self> {
        if self.windowed_layer_count == limits::MAX_WINDOWED_LAYERS {
            let limit = limits::MAX_WINDOWED_LAYERS;
            return Err(self.build_error(format_args!("it has more than {limit} layers of xz, LZMA, zstd or PPMd")));
        }
        Ok(Self { windowed_layer_count: self.windowed_layer_count + 1, ..self.clone() })
    }

    /// Returns this member with `layer_count` incremented. Fails at [`limits::MAX_LAYERS`].
    pub(super) fn enter_layer(&self) -> Result<Self> {
        if self.layer_count == limits::MAX_LAYERS {
            return Err(self.build_error(format_args!("it is packed more than {} layers deep", limits::MAX_LAYERS)));
        }
        Ok(Self { layer_count: self.layer_count + 1, ..self.clone() })
    }
}
