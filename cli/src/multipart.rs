//! Groups the source files of `snowchute load` into loads.

use std::collections::BTreeMap;
use std::path::Path;

use snowchute_config::object_keys::{ROOT_NAME, get_directory_name};
use snowchute_config::{FileGrouping, Pipeline, WriteMode};
use snowchute_core::directory::Directory;
use snowchute_core::storage::{Location, ObjectInfo};
use snowchute_core::{Error, Project, Result};
use snowchute_model::column_names;

use crate::download_args::DownloadArgs;
use crate::sources::{self, ResolvedSource, format_object_url};

/// Returns the loads for the command's `arguments`.
///
/// With `multipart`, each directory is one load. If it is unset, `replace` mode combines the files that would otherwise
/// supersede each other: those of a directory argument, or all files if there is no key.
pub async fn find_loads(
    project: &Project,
    pipeline: &Pipeline,
    arguments: &[String],
    download_args: &DownloadArgs,
) -> Result<Vec<ResolvedSource>> {
    let groups_arguments = has_superseding_files(pipeline);
    let group_size = if groups_arguments && !pipeline.write_mode.get_key().is_empty() { 1 } else { arguments.len() };
    let mut loads = Vec::new();
    for arguments in arguments.chunks(group_size) {
        let files = sources::resolve_sources(project, arguments, download_args).await?;
        if pipeline.is_multipart() {
            let mut directories = BTreeMap::<String, Vec<ResolvedSource>>::new();
            for file in files.into_iter().filter(|file| !pipeline.is_completion_marker(&file.source.key)) {
                directories.entry(get_directory_name(&file.source.name).to_owned()).or_default().push(file);
            }
            for files in directories.into_values() {
                loads.push(combine_files(project, pipeline, files).await?);
            }
        } else if groups_arguments && (files.len() > 1 || Path::new(&arguments[0]).is_dir()) {
            loads.push(combine_files(project, pipeline, files).await?);
        } else {
            loads.extend(files);
        }
    }
    Ok(loads)
}

/// Returns whether separately loaded files would replace each other's rows although `multipart = false` is not set.
fn has_superseding_files(pipeline: &Pipeline) -> bool {
    let is_unspecified = pipeline.source.as_files().is_some_and(|files| files.grouping == FileGrouping::Unspecified);
    let is_key_per_file = pipeline.write_mode.get_key().iter().any(|column| column == column_names::SOURCE);
    is_unspecified && matches!(pipeline.write_mode, WriteMode::Replace { .. }) && !is_key_per_file
}

/// Returns one source whose parts are `files`, named after their deepest common directory.
async fn combine_files(project: &Project, pipeline: &Pipeline, files: Vec<ResolvedSource>) -> Result<ResolvedSource> {
    let paths: Vec<String> =
        files.iter().map(|file| format_object_url(file.bucket.get_location(), &file.source.key)).collect();
    let is_local = |file: &ResolvedSource| file.bucket.get_location().get_cloud().is_none();
    let is_in_first_bucket = |file: &ResolvedSource| file.bucket.get_location() == files[0].bucket.get_location();
    if files.iter().any(|file| file.is_download)
        || !(files.iter().all(is_local) || files.iter().all(is_in_first_bucket))
    {
        sources::delete_downloads(&files).await?;
        return Err(Error::Config(
            "the parts of one load must be all local files, or all objects of one bucket; with `--mode replace`, pass \
             `-o multipart=false` if each source supersedes the others"
                .to_owned(),
        ));
    }
    let directory_path = find_common_directory(paths.iter().map(String::as_str));
    let bucket = match is_local(&files[0]) {
        true => project.open_bucket(&Location::Directory(directory_path.into()))?,
        false => files[0].bucket.clone(),
    };
    let bucket_path_length = format_object_url(bucket.get_location(), "").len();
    let parts = paths
        .iter()
        .zip(&files)
        .map(|(path, file)| ObjectInfo { key: path[bucket_path_length..].to_owned(), ..file.source.clone().into() });
    let prefix = &directory_path[bucket_path_length..];
    let marker = match pipeline.get_completion_marker() {
        Some(name) => bucket.head_object(&format!("{prefix}{name}")).await?.map(ObjectInfo::from),
        None => None,
    };
    let name = find_common_directory(files.iter().map(|file| file.source.name.as_str()));
    let name = if name.is_empty() { ROOT_NAME } else { name };
    let source = Directory { parts: parts.collect(), marker }.into_version(prefix, name, project.clock.get_time());
    Ok(ResolvedSource { bucket, source, is_download: false })
}

/// Returns the longest prefix of all `paths` that is empty or ends with a slash.
fn find_common_directory<'a>(paths: impl Iterator<Item = &'a str> + Clone) -> &'a str {
    let first = paths.clone().next().unwrap_or_default();
    let mut prefixes = first.rmatch_indices('/').map(|(index, _)| &first[..=index]);
    prefixes.find(|prefix| paths.clone().all(|path| path.starts_with(prefix))).unwrap_or_default()
}
