//! An `ObjectStore` over a local directory.
//!
//! `object_store`'s `LocalFileSystem` moves every call to another thread, which takes ten times as long as the call,
//! and it cannot address a file whose name ends in `#1`. This store makes its system calls on the calling thread.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, future, stream};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use tempfile::{Builder, NamedTempFile};

use super::invalid_keys::escape_file_path;

/// The name prefix of a file that is still being written. Listings omit such files.
const TEMP_FILE_PREFIX: &str = ".snowchute-draft-";

/// The local file system. Object paths are absolute file paths.
#[derive(Debug)]
pub struct LocalStore;

impl std::fmt::Display for LocalStore {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("directory")
    }
}

fn to_file_path(path: &Path) -> PathBuf {
    if cfg!(windows) { path.as_ref().into() } else { format!("/{path}").into() }
}

fn to_store_error(path: &Path, error: io::Error) -> Error {
    let (path, kind, source) = (path.to_string(), error.kind(), error.into());
    match kind {
        ErrorKind::NotFound => Error::NotFound { path, source },
        _ => Error::Generic { store: "directory", source },
    }
}

fn build_object_meta(location: Path, metadata: &Metadata) -> io::Result<ObjectMeta> {
    // A file that is renamed over another may have the same time and size, but has a different inode.
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let inode = 0;
    let (last_modified, size): (chrono::DateTime<chrono::Utc>, _) = (metadata.modified()?.into(), metadata.len());
    let e_tag = Some(format!(
        "{inode:x}-{:x}.{:x}-{size:x}",
        last_modified.timestamp(),
        last_modified.timestamp_subsec_nanos()
    ));
    Ok(ObjectMeta { location, last_modified, size, e_tag, version: None })
}

/// The content of the object at `target`, under a temporary name. It is deleted on drop unless it was published.
#[derive(Debug)]
struct TempFile {
    /// `None` once it is published.
    file: Option<NamedTempFile>,
    target: Path,
}

impl TempFile {
    fn new(target: &Path) -> Result<Self> {
        let target_path = to_file_path(target);
        let directory = target_path.parent().unwrap_or(&target_path);
        // `make_in` keeps the default file permissions, where `tempfile_in` would restrict them to the owner.
        let create_file =
            || Builder::new().prefix(TEMP_FILE_PREFIX).rand_bytes(16).make_in(directory, |path| File::create_new(path));
        let file = create_file().or_else(|_| fs::create_dir_all(directory).and_then(|()| create_file()));
        Ok(Self { file: Some(file.map_err(|error| to_store_error(target, error))?), target: target.clone() })
    }

    fn get_file(&mut self) -> io::Result<&mut File> {
        self.file.as_mut().map(NamedTempFile::as_file_mut).ok_or_else(build_published_error)
    }

    fn write_payload(&mut self, payload: &PutPayload) -> Result<()> {
        let result = self.get_file().and_then(|file| payload.iter().try_for_each(|bytes| file.write_all(bytes)));
        result.map_err(|error| to_store_error(&self.target, error))
    }

    /// Atomically renames the file to `target`. With `PutMode::Create`, fails if `target` exists.
    fn publish_file(&mut self, mode: &PutMode) -> Result<PutResult> {
        let target_path = to_file_path(&self.target);
        let result = match self.file.take() {
            Some(file) if *mode == PutMode::Create => file.persist_noclobber(target_path).map_err(io::Error::from),
            Some(file) => file.persist(target_path).map_err(io::Error::from),
            None => Err(build_published_error()),
        };
        match result {
            Ok(_) => Ok(PutResult { e_tag: None, version: None, extensions: Default::default() }),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(Error::AlreadyExists { path: self.target.to_string(), source: error.into() })
            }
            Err(error) => Err(to_store_error(&self.target, error)),
        }
    }
}

fn build_published_error() -> io::Error {
    io::Error::other("the upload is already complete")
}

#[async_trait]
impl MultipartUpload for TempFile {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        Box::pin(future::ready(self.write_payload(&part)))
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.publish_file(&PutMode::Overwrite)
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl ObjectStore for LocalStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let mut temp_file = TempFile::new(path)?;
        temp_file.write_payload(&payload)?;
        temp_file.publish_file(&options.mode)
    }

    async fn put_multipart_opts(&self, path: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(TempFile::new(path)?))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let open_file = || {
            // The type is checked first, because opening a named pipe blocks until it has a writer.
            let metadata = to_file_path(path).metadata().map_err(|error| match error.kind() {
                ErrorKind::NotADirectory => ErrorKind::NotFound.into(),
                _ => error,
            })?;
            let file = if metadata.is_file() {
                File::open(to_file_path(path))?
            } else {
                return Err(ErrorKind::NotFound.into());
            };
            Ok((build_object_meta(path.clone(), &file.metadata()?)?, file))
        };
        let (meta, file) = open_file().map_err(|error| to_store_error(path, error))?;
        options.check_preconditions(&meta)?;
        let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range = range.map_err(|error| to_store_error(path, io::Error::other(error)))?;
        let (payload, (attributes, extensions)) =
            (GetResultPayload::File(file, to_file_path(path)), Default::default());
        Ok(GetResult { payload, meta, range, attributes, extensions })
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let delete = |path: Path| {
            fs::remove_file(to_file_path(&path)).map_err(|error| to_store_error(&path, error)).map(|()| path)
        };
        paths.map(move |path| path.and_then(delete)).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = prefix.cloned().unwrap_or_default();
        // A missing directory is the usual case for a new source's receipts, and `walkdir` is slow to detect it.
        if to_file_path(&prefix).try_exists().is_ok_and(|exists| !exists) {
            return stream::empty().boxed();
        }
        let entries = walkdir::WalkDir::new(to_file_path(&prefix)).min_depth(1).follow_links(true).into_iter();
        let objects = entries.filter_map(move |entry| {
            let is_object = |entry: &walkdir::DirEntry| {
                let name = entry.file_name().as_encoded_bytes();
                // Finder's icon file would be refused for its control character.
                entry.file_type().is_file() && !name.starts_with(TEMP_FILE_PREFIX.as_bytes()) && name != b"Icon\r"
            };
            let object =
                entry.and_then(|entry| Ok(if is_object(&entry) { Some((entry.metadata()?, entry)) } else { None }));
            match object {
                Ok(object) => object.map(|(metadata, entry)| {
                    let segments = entry.path().iter().skip(entry.path().iter().count() - entry.depth());
                    build_object_meta(Path::parse(format!("{prefix}/{}", escape_file_path(segments)))?, &metadata)
                        .map_err(|error| to_store_error(&prefix, error))
                }),
                // The file was deleted during the listing, or is a dangling or cyclic symbolic link.
                Err(error) if error.io_error().is_none_or(|error| error.kind() == ErrorKind::NotFound) => None,
                Err(error) => Some(Err(to_store_error(&prefix, error.into()))),
            }
        });
        stream::iter(objects).boxed()
    }

    /// Lists only the directories, which is all that callers use.
    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let prefix = prefix.cloned().unwrap_or_default();
        let entries = match fs::read_dir(to_file_path(&prefix)).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries.map_err(|error| to_store_error(&prefix, error))?,
        };
        let directories = entries.iter().map(fs::DirEntry::path).filter(|path| path.is_dir());
        let common_prefixes = directories.map(Path::from_absolute_path).collect::<Result<_, _>>()?;
        Ok(ListResult { common_prefixes, objects: Vec::new(), extensions: Default::default() })
    }

    async fn copy_opts(&self, from: &Path, to: &Path, _: CopyOptions) -> Result<()> {
        let mut temp_file = TempFile::new(to)?;
        File::open(to_file_path(from))
            .and_then(|mut file| io::copy(&mut file, temp_file.get_file()?))
            .map_err(|error| to_store_error(from, error))?;
        temp_file.publish_file(&PutMode::Overwrite).map(drop)
    }
}
