//! The synchronous part of staging, which runs on a blocking thread.

use std::sync::Arc;

use snowchute_convert::{ConversionSummary, convert_inputs};
use snowchute_core::storage::Bucket;
use snowchute_core::{Error, Result};
use snowchute_model::{Input, Options, Output, OutputKind};

use super::hashing_blob::HashingBlob;
use super::output::BucketOutput;
use super::request_keys::build_key_options;
use crate::staged_load::StagedRelation;

/// Everything that one conversion reads and writes.
pub(super) struct Conversion {
    pub inputs: Vec<Input>,
    pub options: Options,
    /// The blobs whose content hashes are needed.
    pub hashed_blobs: Vec<Arc<HashingBlob>>,
    /// A one-row input for each value of `key` that a fetch requested.
    pub key_inputs: Vec<Input>,
    pub key: Vec<String>,
    output: BucketOutput,
    key_output: BucketOutput,
}

pub(super) struct ConversionResult {
    pub summary: ConversionSummary,
    pub rows: StagedRelation,
    pub child_rows: Vec<StagedRelation>,
    pub rejects: StagedRelation,
    pub request_keys: StagedRelation,
    /// The hash of each of the conversion's `hashed_blobs`.
    pub content_hashes: Vec<String>,
}

impl Conversion {
    /// Prepares to convert `inputs` into files of `work_bucket` whose keys start with `key_prefix`.
    pub fn new(inputs: Vec<Input>, options: Options, work_bucket: &Bucket, key_prefix: &str) -> Self {
        let [output, key_output] = [(); 2].map(|()| BucketOutput::new(work_bucket, key_prefix.to_owned()));
        Self { inputs, options, hashed_blobs: Vec::new(), key_inputs: Vec::new(), key: Vec::new(), output, key_output }
    }

    /// Blocks until all files are uploaded. On failure, it deletes the files that it has written.
    pub fn write_files(self) -> Result<ConversionResult> {
        self.convert_and_upload().inspect_err(|_| drop((self.output.discard_files(), self.key_output.discard_files())))
    }

    fn convert_and_upload(&self) -> Result<ConversionResult> {
        let Self { output, key_output, .. } = self;
        let summary = convert_inputs(&self.inputs, &self.options, output)?;
        let mut key_count = 0;
        if !self.key_inputs.is_empty() {
            let key_options = build_key_options(&self.key, &self.options, &summary);
            let key_summary = convert_inputs(&self.key_inputs, &key_options, key_output)?;
            key_count = key_summary.rows_read - key_summary.rows_rejected;
        }
        let content_hashes: std::io::Result<_> = self.hashed_blobs.iter().map(|blob| blob.finalize_hash()).collect();
        let content_hashes = content_hashes.map_err(|error| Error::from_source("cannot hash", error))?;
        output.wait_for_uploads().and(key_output.wait_for_uploads())?;
        let build_relation =
            |output: &BucketOutput, kind, row_count| StagedRelation { files: output.list_files(kind), row_count };
        let build_child_relation = |(index, child): (usize, &ConversionSummary)| {
            build_relation(output, OutputKind::ChildRows(index), child.rows_read)
        };
        Ok(ConversionResult {
            child_rows: summary.children.iter().enumerate().map(build_child_relation).collect(),
            rows: build_relation(output, OutputKind::Rows, summary.rows_read - summary.rows_rejected),
            rejects: build_relation(output, OutputKind::RejectedRows, summary.rows_rejected),
            request_keys: build_relation(key_output, OutputKind::Rows, key_count),
            summary,
            content_hashes,
        })
    }
}
