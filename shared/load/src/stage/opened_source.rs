//! Resolves a source to the objects that its conversion reads.

use std::sync::Arc;

use snowchute_config::{Pipeline, SourceConfig};
use snowchute_core::manifest::Manifest;
use snowchute_core::storage::{BlockingReadContext, Bucket};
use snowchute_core::{Error, ObjectVersion, Result, directory};
use snowchute_model::Input;

use super::hashing_blob::HashingBlob;

/// A source whose manifest or parts have been resolved.
pub struct OpenedSource<'a> {
    pub bucket: &'a Bucket,
    pub source: ObjectVersion,
    /// The parsed manifest, if the source is the result of a fetch.
    pub manifest: Option<Manifest>,
    /// The part files, if the source is a directory.
    pub parts: Vec<ObjectVersion>,
}

impl<'a> OpenedSource<'a> {
    pub async fn open_source(pipeline: &Pipeline, bucket: &'a Bucket, source: &ObjectVersion) -> Result<Self> {
        let manifest = match pipeline.source {
            SourceConfig::Files(_) => None,
            SourceConfig::Fetch(_) => {
                let manifest = Manifest::read_manifest(bucket, &source.key).await?;
                Some(manifest.ok_or_else(|| Error::SourceChanged(source.key.clone()))?)
            }
        };
        Ok(Self { bucket, source: source.clone(), manifest, parts: directory::resolve_parts(bucket, source).await? })
    }

    /// Returns the objects that determine the content hash: the parts of a directory, or else the source itself. There
    /// is always at least one.
    pub(super) fn list_objects(&self) -> &[ObjectVersion] {
        if self.parts.is_empty() { std::slice::from_ref(&self.source) } else { &self.parts }
    }

    /// Returns the total size of the objects that the conversion reads, in bytes and before decompression.
    pub(crate) fn get_input_bytes(&self) -> u64 {
        match &self.manifest {
            Some(manifest) => manifest.responses.iter().map(|response| response.size).sum(),
            None => self.list_objects().iter().map(|object| object.size).sum(),
        }
    }

    /// Returns the converter's inputs, and a blob for each of `list_objects` that computes its content hash.
    pub(super) fn open_inputs(
        &self,
        pipeline: &Pipeline,
        read_context: &BlockingReadContext,
    ) -> (Vec<Input>, Vec<Arc<HashingBlob>>) {
        let open_blob = |object| Arc::new(HashingBlob::new(read_context.open_source(self.bucket, object)));
        let blobs: Vec<_> = self.list_objects().iter().map(open_blob).collect();
        let source_name: Arc<str> = self.source.name.as_str().into();
        let build_input =
            |name: &str, blob, captures| Input { name: name.to_owned(), source: source_name.clone(), captures, blob };
        let get_captures = |object: &ObjectVersion| pipeline.get_captures(&object.key, self.source.time);
        let inputs = match &self.manifest {
            Some(manifest) => Vec::from_iter(manifest.responses.iter().map(|response| {
                let blob = read_context.open_immutable(self.bucket, &response.key, response.size);
                build_input(&response.name, blob, [get_captures(&self.source), response.captures.clone()].concat())
            })),
            None => {
                let objects = self.list_objects().iter().zip(&blobs);
                objects.map(|(object, blob)| build_input(&object.name, blob.clone(), get_captures(object))).collect()
            }
        };
        (inputs, blobs)
    }

    /// Estimates the memory of the conversion. A compressed or binary file can expand to many times its size.
    pub(super) fn estimate_memory_mib(&self) -> u64 {
        let is_uncompressed_text = |name: &str| {
            [".csv", ".tsv", ".json", ".jsonl", ".ndjson"].iter().any(|extension| name.ends_with(extension))
        };
        let estimate_bytes =
            |name: &str, size: u64| size.saturating_mul(if is_uncompressed_text(name) { 16 } else { 1_000 });
        let estimates: Vec<u64> = match &self.manifest {
            Some(manifest) => manifest.responses.iter().map(|part| estimate_bytes(&part.name, part.size)).collect(),
            None => self.list_objects().iter().map(|object| estimate_bytes(&object.key, object.size)).collect(),
        };
        2 + (estimates.into_iter().fold(0, u64::saturating_add) >> 20)
    }
}
