//! Keeps a directory of generated files up to date without overwriting the user's edits.
//!
//! A manifest in the directory stores the hash of each file as it was generated. A file with another hash was edited. If
//! its generated text changes too, the new text is written to `NAME.new`, which is a conflict until the user deletes it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;
use snowchute_core::{Error, Result, hash_parts};

use super::filesystem::{read_text, remove_path, write_file};

pub const MANIFEST_NAME: &str = ".snowchute-manifest.json";

/// Text by relative path, with `/` as the separator.
pub type FileMap = BTreeMap<String, String>;

#[derive(Default)]
pub struct SyncReport {
    /// The number of files that were created, updated or deleted.
    pub changed_count: u64,
    /// The edited files that were kept without a conflict.
    pub edited_paths: Vec<PathBuf>,
    /// An instruction for each conflict.
    pub conflicts: Vec<String>,
}

/// Makes `directory` contain `files`, deletes the files that it no longer should, and adds the outcome to `report`.
pub fn sync_directory(directory: &Path, files: &FileMap, report: &mut SyncReport) -> Result<()> {
    let manifest_path = directory.join(MANIFEST_NAME);
    let old_hashes = read_manifest(&manifest_path)?;
    let mut new_hashes: FileMap = files.iter().map(|(name, text)| (name.clone(), hash_text(text))).collect();
    for name in files.keys().chain(old_hashes.keys()).collect::<BTreeSet<_>>() {
        let (path, conflict_path) = (directory.join(name), directory.join(format!("{name}.new")));
        let (old_hash, new_hash) = (old_hashes.get(name), new_hashes.get(name));
        let actual_hash = read_text(&path)?.map(|text| hash_text(&text));
        let is_edited = actual_hash.is_some() && ![old_hash, new_hash].contains(&actual_hash.as_ref());
        match (files.get(name), is_edited) {
            (_, false) if actual_hash.as_ref() == new_hash => remove_path(&conflict_path)?,
            (text, false) => {
                text.map_or_else(|| remove_path(&path), |text| write_file(&path, text))?;
                remove_path(&conflict_path)?;
                report.changed_count += 1;
            }
            (Some(_), true) if old_hash == new_hash && !conflict_path.exists() => report.edited_paths.push(path),
            (Some(text), true) => {
                write_file(&conflict_path, text)?;
                let (path, conflict_path) = (path.display(), conflict_path.display());
                report.conflicts.push(format!("merge {conflict_path} into {path}, and then delete the former"));
            }
            (None, true) => {
                report
                    .conflicts
                    .push(format!("{} is obsolete: move your edits to another file, and delete it", path.display()));
                new_hashes.extend(old_hash.map(|hash| (name.clone(), hash.clone())));
            }
        }
    }
    if new_hashes != old_hashes {
        write_file(&manifest_path, format!("{:#}\n", json!(new_hashes)))?;
    }
    Ok(())
}

fn read_manifest(path: &Path) -> Result<FileMap> {
    let hashes = read_text(path)?.map(|text| serde_json::from_str(&text)).transpose();
    let hint = "Restore it from version control, or delete it";
    let build_error =
        |error| Error::from_source(format_args!("cannot parse {}", path.display()), error).with_hint(hint);
    Ok(hashes.map_err(build_error)?.unwrap_or_default())
}

fn hash_text(text: &str) -> String {
    hash_parts(&[text])
}
