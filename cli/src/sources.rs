//! Resolves command-line arguments to sources: files, directories, bucket URLs and HTTP URLs.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use snowchute_config::Pipeline;
use snowchute_core::storage::{Bucket, Location};
use snowchute_core::{Error, ObjectVersion, Project, Result};
use snowchute_model::is_hidden_path;
use walkdir::WalkDir;

use crate::download_args::DownloadArgs;

/// A listing has no version ids, so each object requires a HEAD request.
const MAX_CONCURRENT_HEADS: usize = 64;

pub struct ResolvedSource {
    pub bucket: Bucket,
    pub source: ObjectVersion,
    /// Whether the object is a temporary copy of an HTTP URL, which must be deleted after use.
    pub is_download: bool,
}

/// Returns the distinct sources that `arguments` identify, in order. Fails if an argument matches no file.
pub async fn resolve_sources(
    project: &Project,
    arguments: &[String],
    download_args: &DownloadArgs,
) -> Result<Vec<ResolvedSource>> {
    let mut resolved = Vec::new();
    for argument in arguments {
        let previous_count = resolved.len();
        if argument.starts_with("http://") || argument.starts_with("https://") {
            let source = download_args.download_url(project, argument).await?;
            resolved.push(ResolvedSource { bucket: project.work_bucket.clone(), source, is_download: true });
        } else if argument.contains("://") {
            resolved.extend(resolve_bucket_url(project, argument).await?);
        } else {
            for path in list_files(Path::new(argument))? {
                resolved.extend(find_complete_file(project, &path).await?);
            }
        }
        if resolved.len() == previous_count {
            return Err(Error::Config(format!("there are no files in {argument}")));
        }
    }
    let mut visited_locations = HashSet::new();
    resolved.retain(|resolved| {
        visited_locations.insert((resolved.bucket.get_location().to_string(), resolved.source.key.clone()))
    });
    Ok(resolved)
}

pub async fn delete_downloads(resolved: &[ResolvedSource]) -> Result<()> {
    for ResolvedSource { bucket, source, .. } in resolved.iter().filter(|resolved| resolved.is_download) {
        bucket.delete_object(&source.key).await?;
    }
    Ok(())
}

pub async fn resolve_file(project: &Project, path: &Path) -> Result<Option<ResolvedSource>> {
    let (directory, name) = split_path(path)?;
    resolve_object(project, &project.open_bucket(&Location::Directory(directory))?, &name).await
}

/// Resolves a local file. If it is open for writing, waits for the writer and returns the final version.
async fn find_complete_file(project: &Project, path: &Path) -> Result<Option<ResolvedSource>> {
    match resolve_file(project, path).await? {
        Some(resolved) if resolved.bucket.wait_for_writers(&resolved.source).await? => {
            resolve_file(project, path).await
        }
        resolved => Ok(resolved),
    }
}

/// Returns the object at `url` if there is one, or else the objects under that prefix.
async fn resolve_bucket_url(project: &Project, url: &str) -> Result<Vec<ResolvedSource>> {
    let Location::Bucket { cloud, name, prefix } = url.parse().map_err(Error::Config)? else { return Ok(Vec::new()) };
    let bucket = project.open_bucket(&Location::Bucket { cloud, name, prefix: String::new() })?;
    if !prefix.is_empty()
        && !url.ends_with('/')
        && let Some(resolved) = resolve_object(project, &bucket, prefix.trim_end_matches('/')).await?
    {
        return Ok(vec![resolved]);
    }
    let mut objects = bucket.list_objects(&prefix).await?;
    objects.retain(|object_info| !is_hidden_path(&object_info.key[prefix.len()..]));
    let head_requests = stream::iter(&objects)
        .map(|object_info| resolve_object(project, &bucket, &object_info.key))
        .buffered(MAX_CONCURRENT_HEADS);
    Ok(head_requests.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

async fn resolve_object(project: &Project, bucket: &Bucket, key: &str) -> Result<Option<ResolvedSource>> {
    let Some(mut source) = bucket.head_object(key).await? else { return Ok(None) };
    source.name =
        build_source_name(project, find_landing(project, bucket.get_location(), key), bucket.get_location(), key);
    Ok(Some(ResolvedSource { bucket: bucket.clone(), source, is_download: false }))
}

/// Returns the canonical parent directory and the file name of `path`.
fn split_path(path: &Path) -> Result<(PathBuf, String)> {
    let directory =
        path.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new(".")).canonicalize();
    let file = path.file_name().and_then(|name| name.to_str());
    let parts = directory.ok().zip(file.map(str::to_owned));
    parts.ok_or_else(|| Error::Config(format!("{} must have a UTF-8 file name", path.display())))
}

/// Returns the `_source` value that the file path, bucket URL or key in `argument` has in `pipeline`. The object does
/// not need to exist.
pub fn resolve_source_name(project: &Project, pipeline: &Pipeline, argument: &str) -> String {
    let (path, config) = (Path::new(argument), &project.config);
    if let Some((directory, file)) = split_path(path).ok().filter(|_| path.is_file()) {
        let location = Location::Directory(directory);
        let landing =
            if pipeline.has_sources() { config.get_landing(pipeline) } else { find_landing(project, &location, &file) };
        return build_source_name(project, landing, &location, &file);
    }
    let landing = config.get_landing(pipeline).resolve_against(&config.root);
    let absolute = std::path::absolute(path).ok().filter(|_| landing.get_cloud().is_none());
    let full_path = absolute.map_or(argument.to_owned(), |path| path.display().to_string());
    // A key can itself start with the name of the landing directory.
    let is_matched = |key: &str| project.config.pipelines.values().any(|pipeline| pipeline.matches_key(key));
    full_path
        .strip_prefix(&format!("{landing}/"))
        .filter(|key| is_matched(key) || !is_matched(argument))
        .unwrap_or(argument)
        .to_owned()
}

/// Returns the `landing` of a pipeline that reads the object at `key` in `location`, or else `storage.landing`.
fn find_landing<'a>(project: &'a Project, location: &Location, key: &str) -> &'a Location {
    let (config, full_path) = (&project.config, format_object_url(location, key));
    let reader = config.pipelines.values().find(|pipeline| {
        let has_own_landing = *config.get_landing(pipeline) != config.storage.landing;
        has_own_landing
            && strip_landing(project, config.get_landing(pipeline), &full_path)
                .is_some_and(|key| pipeline.matches_key(key))
    });
    reader.map_or(&config.storage.landing, |pipeline| config.get_landing(pipeline))
}

/// Returns the canonical name of an object, so that it does not load twice through different paths. In `landing` the
/// name is the key, as for a pipeline. With the embedded warehouse it is relative to the project root, so that the
/// project can be moved.
fn build_source_name(project: &Project, landing: &Location, location: &Location, key: &str) -> String {
    let (config, full_path) = (&project.config, format_object_url(location, key));
    let strip_root =
        || full_path.strip_prefix(&format!("{}/", config.root.display())).filter(|_| config.snowflake.is_none());
    strip_landing(project, landing, &full_path).or_else(strip_root).unwrap_or(&full_path).to_owned()
}

/// Returns the key of `full_path` in `landing`, or `None` if it is elsewhere.
pub fn strip_landing<'a>(project: &Project, landing: &Location, full_path: &'a str) -> Option<&'a str> {
    // Symbolic links in `full_path` are already resolved, and the landing directory can be a link.
    let landing = match landing.resolve_against(&project.config.root) {
        Location::Directory(directory) => Location::Directory(directory.canonicalize().unwrap_or(directory)),
        bucket => bucket,
    };
    full_path.strip_prefix(&format!("{landing}/"))
}

/// Returns the full path or URL of the object at `key`.
pub fn format_object_url(location: &Location, key: &str) -> String {
    format!("{}/{key}", location.to_string().trim_end_matches('/'))
}

/// Returns `path` if it is a file, or else all non-hidden files under it, sorted by name.
pub fn list_files(path: &Path) -> Result<Vec<PathBuf>> {
    let build_read_error = |error: &dyn Display| Error::Config(format!("cannot read {}: {error}", path.display()));
    let metadata = path.metadata().map_err(|error| build_read_error(&error))?;
    if metadata.is_file() {
        return Ok(vec![path.to_owned()]);
    }
    if !metadata.is_dir() {
        return Err(Error::Config(format!(
            "{} is not a regular file; a source may have to be read twice",
            path.display()
        )));
    }
    // Symbolic links to directories are not followed, because they can form a cycle.
    let entries = WalkDir::new(path).min_depth(1).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| !is_hidden_path(&entry.file_name().to_string_lossy())) {
        let entry = entry.map_err(|error| build_read_error(&error))?;
        if entry.file_type().is_file() || (entry.path_is_symlink() && entry.path().is_file()) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}
