//! Presents a mirror as a read-only bucket, whose objects have the remote files' names, sizes and modification times.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, stream};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::copies::Mirror;
use super::layout::{RemoteVersion, SEGMENT_BYTES};
use crate::source::ObjectInfo;
use crate::storage::bucket::Bucket;

impl Mirror {
    /// Returns a bucket that has the current version of each file.
    pub fn open_view(&self) -> Bucket {
        self.work_bucket.with_view(&self.get_entries_prefix(), Arc::new(MirrorView(self.clone())))
    }
}

impl RemoteVersion {
    /// Returns the hash that identifies this version in receipts and in the ledger.
    pub fn compute_version_hash(&self) -> String {
        ObjectInfo::from_metadata(&self.name, &build_object_meta(self)).version_hash
    }
}

#[derive(Clone)]
struct MirrorView(Mirror);

impl fmt::Display for MirrorView {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("mirror")
    }
}

impl fmt::Debug for MirrorView {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn to_store_error(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Generic { store: "mirror", source: error.into() }
}

fn build_unsupported_error() -> Error {
    Error::NotSupported { source: "the view of a mirror only reads and lists files".into() }
}

fn build_object_meta(version: &RemoteVersion) -> ObjectMeta {
    ObjectMeta {
        // The name is part of its entry's key, so it is a valid path.
        location: Path::parse(&version.name).unwrap_or_default(),
        last_modified: version.get_modified_time(),
        size: version.size,
        e_tag: Some(version.format_tag()),
        version: None,
    }
}

impl MirrorView {
    /// An ETag determines the segments' keys, so a conditional read needs no listing.
    async fn resolve_version(&self, name: &str, e_tag: Option<&str>) -> Result<RemoteVersion> {
        let version = match e_tag {
            Some(e_tag) => RemoteVersion::from_tag(name, e_tag),
            None => {
                let entry = self.0.find_entry(name).await.map_err(to_store_error)?;
                entry.filter(|entry| !entry.is_deleted).map(|entry| entry.version)
            }
        };
        version.ok_or_else(|| Error::NotFound { path: name.to_owned(), source: "the mirror has no copy".into() })
    }

    /// Reads the part of `range` that is in the segment at `index`.
    async fn read_segment(self, version: RemoteVersion, index: u64, range: Range<u64>) -> Result<Bytes> {
        let (bucket, segment) = (&self.0.work_bucket, version.get_segment_range(index));
        let path = bucket.to_store_path(&self.0.format_segment_key(&version, index)).map_err(to_store_error)?;
        let (start, end) = (range.start.max(segment.start), range.end.min(segment.end));
        bucket.store.get_range(&path, start - segment.start..end - segment.start).await
    }
}

#[async_trait]
impl ObjectStore for MirrorView {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let version = self.resolve_version(path.as_ref(), options.if_match.as_deref()).await?;
        let meta = build_object_meta(&version);
        let range =
            options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size)).map_err(to_store_error)?;
        let (view, requested) = (self.clone(), range.clone());
        let chunks = stream::iter(range.start / SEGMENT_BYTES..range.end.div_ceil(SEGMENT_BYTES))
            .then(move |index| view.clone().read_segment(version.clone(), index, requested.clone()));
        let (payload, (attributes, extensions)) = (GetResultPayload::Stream(chunks.boxed()), Default::default());
        Ok(GetResult { payload, meta, range, attributes, extensions })
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = prefix.filter(|prefix| !prefix.as_ref().is_empty()).map(|prefix| format!("{prefix}/"));
        let mirror = self.0.clone();
        let listing = async move {
            let entries = mirror.list_entries(&prefix.unwrap_or_default()).await.map_err(to_store_error)?;
            let stored_entries = entries.into_values().filter(|entry| !entry.is_deleted);
            Ok(stream::iter(stored_entries.map(|entry| Ok(build_object_meta(&entry.version)))))
        };
        listing.try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(build_unsupported_error())
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        Err(build_unsupported_error())
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(build_unsupported_error())
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        paths.map(|_| Err(build_unsupported_error())).boxed()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(build_unsupported_error())
    }
}
