//! Unpacks members sequentially on a blocking thread, and uploads them concurrently.

use std::io::{self, BufRead};

use snowchute_config::object_keys::is_marker_key;
use snowchute_convert::unpack::{Content, Member, Purpose, unpack_input};
use snowchute_core::storage::{BlockingUploader, Bucket};
use snowchute_core::{Error, Result};
use snowchute_model::{ArchiveOptions, Error as ConversionError, Input};

use crate::marker::ExtractedMember;

/// Extraction uploads more bytes than it downloads, so uploads get most of its memory.
const MAX_CONCURRENT_PARTS: usize = 10;
/// The key length limit of S3 and Cloud Storage.
const MAX_KEY_BYTES: usize = 1024;

pub struct MemberWriter {
    destination: Bucket,
    prefix: String,
    /// The previous version's marker. It is deleted only before the first member is published, so that an unreadable
    /// archive leaves the previous extraction intact.
    marker_to_remove: Option<String>,
    written: Vec<ExtractedMember>,
    uploader: BlockingUploader,
}

impl MemberWriter {
    pub fn new(destination: &Bucket, prefix: &str, marker_to_remove: Option<String>) -> Self {
        Self {
            destination: destination.clone(),
            prefix: prefix.to_owned(),
            marker_to_remove,
            written: Vec::new(),
            uploader: BlockingUploader::new(destination, MAX_CONCURRENT_PARTS),
        }
    }

    /// Returns the members that were written, even after an error, and a note that describes the skipped members.
    pub fn write_members(
        mut self,
        input: &Input,
        options: &ArchiveOptions,
    ) -> (Vec<ExtractedMember>, Result<Option<String>>) {
        let (mut is_verified, mut upload_error) = (false, None);
        let unpacked = unpack_input(input, options, Purpose::Extract, &mut |member, content| {
            if member.awaits_checksum && !is_verified {
                // The archive is read twice, so that no member is published before the checksum is verified.
                unpack_input(input, options, Purpose::Extract, &mut |_, _| Ok(()))?;
                is_verified = true;
            }
            self.write_member(member, content).map_err(|error| match error {
                Error::Refused { message, .. } => ConversionError::from_diagnostic(&member.name, message),
                other => ConversionError::Output(io::Error::other(upload_error.insert(other).clone())),
            })
        });
        let uploads = self.uploader.wait_for_uploads();
        let result = upload_error.map_or(uploads, Err).and_then(|()| Ok(unpacked?));
        (self.written, result)
    }

    fn write_member(&mut self, member: &Member, mut content: Content) -> Result<()> {
        let mut upload = self.uploader.start_upload(&self.build_member_key(member)?);
        loop {
            let bytes = content.fill_buf().map_err(|error| Error::new_refusal(error.to_string()))?;
            let length = bytes.len();
            if length == 0 {
                break;
            }
            upload.write_bytes(bytes)?;
            content.consume(length);
        }
        self.written.push(ExtractedMember { path: member.path.clone(), size: upload.get_size() });
        if let Some(marker_key) = self.marker_to_remove.take() {
            self.uploader.delete_objects([marker_key])?;
        }
        upload.finish_upload()
    }

    fn build_member_key(&self, member: &Member) -> Result<String> {
        let key = format!("{}/{}", self.prefix, member.path);
        let location = self.destination.get_location();
        let reason = if is_marker_key(&key) {
            "its name is that of a completion marker"
        } else if location.to_string().len() + key.len() > MAX_KEY_BYTES {
            "its path is too long for a bucket"
        } else {
            return Ok(key);
        };
        Err(Error::new_refusal(format!("{reason}; exclude it with `members`")))
    }
}
