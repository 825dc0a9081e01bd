//! The object operations on a bucket or local directory.

use std::num::NonZeroU64;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use snowchute_config::{Cloud, Location};

use super::client::{CloudSettings, create_store};
use super::invalid_keys::is_directory_marker;
use crate::source::{ObjectInfo, ObjectVersion};
use crate::{Clock, Error, Result, check_format};

const MAX_CONCURRENT_DELETES: usize = 16;

/// A bucket or local directory. Keys are relative to the [`Location`], including its prefix.
///
/// Clones share one client. Every write is atomic: a reader sees the complete object or none of it.
#[derive(Clone)]
pub struct Bucket {
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) location: Location,
    prefix: String,
    clock: Clock,
}

impl Bucket {
    /// Creates the client without sending a request. A directory path must be absolute.
    pub fn from_location(location: &Location, settings: &CloudSettings) -> Result<Self> {
        let build_error = |error: &dyn std::fmt::Display| Error::Config(format!("cannot use {location}: {error}"));
        let prefix = match location {
            Location::Bucket { prefix, .. } => prefix.clone(),
            Location::Directory(directory) => {
                format!("{}/", Path::from_absolute_path(directory).map_err(|error| build_error(&error))?)
            }
        };
        let store = create_store(location, settings).map_err(|error| build_error(&error))?;
        let prefix = prefix.trim_start_matches('/').to_owned();
        Ok(Self { store, location: location.clone(), prefix, clock: settings.clock.clone() })
    }

    /// Wraps the store in `layer`, for example to count requests or inject faults.
    pub fn with_layer(self, layer: impl FnOnce(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore>) -> Self {
        Self { store: layer(self.store), ..self }
    }

    /// Returns a bucket whose keys are the paths of `view`, and whose location in messages is `prefix` of this bucket.
    pub(super) fn with_view(&self, prefix: &str, view: Arc<dyn ObjectStore>) -> Self {
        let mut location = self.location.clone();
        match &mut location {
            Location::Directory(directory) => directory.push(prefix.trim_end_matches('/')),
            Location::Bucket { prefix: bucket_prefix, .. } => bucket_prefix.push_str(prefix),
        }
        Self { store: view, location, prefix: String::new(), ..self.clone() }
    }

    pub fn get_location(&self) -> &Location {
        &self.location
    }

    /// Returns the clock of the project that opened the bucket.
    pub fn get_clock(&self) -> &Clock {
        &self.clock
    }

    /// Returns the object's current version, or `None` if it does not exist. No other function derives a version.
    pub async fn head_object(&self, key: &str) -> Result<Option<ObjectVersion>> {
        match self.store.head(&self.to_store_path(key)?).await {
            Ok(meta) => {
                let has_generations = self.location.get_cloud() == Some(Cloud::Gcp);
                Ok(Some(ObjectVersion::new(key, meta, has_generations, self.clock.get_time())))
            }
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.build_error("read", key, error)),
        }
    }

    /// Reads a small object into memory. Returns `None` if it does not exist.
    pub async fn get_object(&self, key: &str) -> Result<Option<Bytes>> {
        let path = self.to_store_path(key)?;
        match async { self.store.get(&path).await?.bytes().await }.await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.build_error("read", key, error)),
        }
    }

    pub async fn get_json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let parse =
            |bytes: Bytes| serde_json::from_slice(&bytes).map_err(|error| self.build_error("parse", key, error));
        self.get_object(key).await?.map(parse).transpose()
    }

    /// Reads a JSON object that has a `format` version. A version later than `supported_format` fails before the other
    /// fields are parsed, so that the error recommends an upgrade instead of naming an unknown field.
    pub async fn get_versioned_json<T: DeserializeOwned>(&self, key: &str, supported_format: u64) -> Result<Option<T>> {
        #[derive(Deserialize)]
        struct Header {
            format: NonZeroU64,
        }
        let Some(bytes) = self.get_object(key).await? else { return Ok(None) };
        let build_error = |error| self.build_error("parse", key, error);
        let header: Header = serde_json::from_slice(&bytes).map_err(build_error)?;
        check_format(key, header.format.get(), supported_format)?;
        serde_json::from_slice(&bytes).map(Some).map_err(build_error)
    }

    pub async fn put_object(&self, key: &str, bytes: Bytes) -> Result<()> {
        let result = self.store.put(&self.to_store_path(key)?, bytes.into()).await;
        result.map(drop).map_err(|error| self.build_error("write", key, error))
    }

    /// Writes the object unless it exists, and returns whether it was written. `false` can also mean that a retry found
    /// the object that this call's first request wrote.
    pub async fn create_object(&self, key: &str, bytes: Bytes) -> Result<bool> {
        match self.store.put_opts(&self.to_store_path(key)?, bytes.into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(self.build_error("write", key, error)),
        }
    }

    pub async fn put_json(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.put_object(key, self.serialize_json(key, value)?).await
    }

    pub async fn create_json(&self, key: &str, value: &impl Serialize) -> Result<bool> {
        self.create_object(key, self.serialize_json(key, value)?).await
    }

    fn serialize_json(&self, key: &str, value: &impl Serialize) -> Result<Bytes> {
        serde_json::to_vec(value).map(Bytes::from).map_err(|error| self.build_error("write", key, error))
    }

    pub async fn copy_object(&self, from: &str, to: &str) -> Result<()> {
        self.store
            .copy(&self.to_store_path(from)?, &self.to_store_path(to)?)
            .await
            .map_err(|error| self.build_error("copy", from, error))
    }

    /// Deletes the object. Succeeds if it does not exist.
    pub async fn delete_object(&self, key: &str) -> Result<()> {
        match self.store.delete(&self.to_store_path(key)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.build_error("delete", key, error)),
        }
    }

    pub fn delete_objects(&self, keys: impl IntoIterator<Item = String>) -> future::BoxFuture<'_, Result<()>> {
        let deletions = stream::iter(keys.into_iter().collect::<Vec<_>>()).map(Ok);
        Box::pin(
            deletions.try_for_each_concurrent(MAX_CONCURRENT_DELETES, move |key| async move {
                self.delete_object(&key).await
            }),
        )
    }

    /// Deletes every object under `prefix`, which ends with a slash.
    pub async fn delete_prefix(&self, prefix: &str) -> Result<()> {
        let keys: Vec<String> = self.list_objects(prefix).await?.into_iter().map(|object| object.key).collect();
        self.delete_objects(keys).await
    }

    /// Streams every object under `prefix`, which is empty or ends with a slash, in no particular order.
    pub fn stream_objects<'a>(&'a self, prefix: &'a str) -> BoxStream<'a, Result<ObjectInfo>> {
        let path = match self.to_store_path(prefix) {
            Ok(path) => path,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let objects = self.store.list(Some(&path)).filter_map(move |entry| {
            future::ready(match entry {
                Ok(meta) => {
                    let key = meta.location.as_ref().strip_prefix(&self.prefix);
                    key.filter(|key| !is_directory_marker(key)).map(|key| Ok(ObjectInfo::from_metadata(key, &meta)))
                }
                Err(error) => Some(Err(self.build_error("list", prefix, error))),
            })
        });
        objects.boxed()
    }

    pub async fn list_objects(&self, prefix: &str) -> Result<Vec<ObjectInfo>> {
        self.stream_objects(prefix).try_collect().await
    }

    /// Lists the names of the directories directly under `prefix`, which ends with a slash.
    pub async fn list_directories(&self, prefix: &str) -> Result<Vec<String>> {
        let listing = self.store.list_with_delimiter(Some(&self.to_store_path(prefix)?)).await;
        let paths = listing.map_err(|error| self.build_error("list", prefix, error))?.common_prefixes;
        Ok(paths.iter().filter_map(Path::filename).map(str::to_owned).collect())
    }

    pub(super) fn to_store_path(&self, key: &str) -> Result<Path> {
        Path::parse(format!("{}{key}", self.prefix)).map_err(|error| Error::new_refusal(format!("{key}: {error}")))
    }

    pub(super) fn build_error(
        &self,
        verb: &str,
        key: &str,
        cause: impl std::error::Error + Send + Sync + 'static,
    ) -> Error {
        Error::from_source(format_args!("cannot {verb} {}/{key}", self.location), cause)
    }
}
