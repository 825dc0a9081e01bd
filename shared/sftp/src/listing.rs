//! Lists the remote files that match a glob, and visits only the directories that can contain one.

use russh_sftp::client::fs::DirEntry;
use snowchute_core::storage::RemoteVersion;
use snowchute_core::{Error, Result};
use snowchute_model::{Pattern, is_hidden_path};

use crate::client::Client;
use crate::error::{SftpError, SftpResult};
use crate::remote_file::build_version;

/// Only a cycle of symbolic links is expected to reach this depth.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub struct Listing {
    /// Oldest first.
    pub files: Vec<RemoteVersion>,
    /// The errors of matching files and of subdirectories that could not be listed.
    pub failures: Vec<Error>,
}

/// What a directory entry contributes to a listing.
enum EntryRole {
    File(RemoteVersion),
    Directory,
    Ignored,
}

pub async fn list_files(client: &Client) -> Result<Listing> {
    let (source, mut listing) = (&client.source, Listing::default());
    let root = source.glob.get_directory_prefix();
    let mut prefixes = vec![root.to_owned()];
    while let Some(prefix) = prefixes.pop() {
        let path = &source.to_remote_path(&prefix);
        let read_directory = client
            .call_with_retries(|session| async move { session.await_response(session.sftp.read_dir(path)).await });
        let entries = match read_directory.await {
            Ok(entries) => entries,
            Err(error @ SftpError::NotFound) if prefix == root => {
                let hint = "The path in `fetch.url` is absolute; start it with `/~/` for the user's home directory";
                return Err(error.into_path_error(path).with_hint(hint));
            }
            Err(error) => {
                listing.record_failure(error, path)?;
                continue;
            }
        };
        for entry in entries {
            let name = format!("{prefix}{}", entry.file_name());
            match classify_entry(client, &entry, &name).await {
                Ok(EntryRole::File(version)) => listing.files.push(version),
                Ok(EntryRole::Directory) => prefixes.push(format!("{name}/")),
                Ok(EntryRole::Ignored) => {}
                Err(error) => listing.record_failure(error, &source.to_remote_path(&name))?,
            }
        }
    }
    listing.files.sort();
    Ok(listing)
}

impl Listing {
    /// Fails if `error` is fatal. A path that was deleted during the listing is not a failure.
    fn record_failure(&mut self, error: SftpError, path: &str) -> Result<()> {
        match error {
            SftpError::Fatal(error) => return Err(error),
            SftpError::NotFound => {}
            error => self.failures.push(error.into_path_error(path)),
        }
        Ok(())
    }
}

async fn classify_entry(client: &Client, entry: &DirEntry, name: &str) -> SftpResult<EntryRole> {
    let (glob, path) = (&client.source.glob, &entry.path());
    let mut metadata = entry.metadata();
    let is_link = metadata.is_symlink();
    let (is_match, is_ancestor) = (glob.matches_path(name), can_contain_match(glob, name));
    if (is_match || is_ancestor) && (is_link || metadata.permissions.is_none() || metadata.mtime.is_none()) {
        let read_metadata = client
            .call_with_retries(|session| async move { session.await_response(session.sftp.metadata(path)).await });
        metadata = read_metadata.await?;
    }
    // Some servers report no file type.
    let is_file = metadata.is_regular() || metadata.permissions.is_none_or(|mode| mode <= 0o7777);
    if !(if metadata.is_dir() { is_ancestor } else { is_match && is_file }) {
        return Ok(EntryRole::Ignored);
    }
    if entry.file_name().contains(|c: char| matches!(c, '/' | char::REPLACEMENT_CHARACTER) || c.is_ascii_control()) {
        return Err(SftpError::Rejected("its name has a control character, or is not UTF-8; rename it".to_owned()));
    }
    if !metadata.is_dir() {
        return build_version(name, &metadata).map(EntryRole::File);
    }
    if name.matches('/').count() >= MAX_DEPTH {
        return Err(SftpError::Rejected(format!("it is more than {MAX_DEPTH} directories deep")));
    }
    let is_cycle = is_link && links_to_ancestor(client, name).await?;
    Ok(if is_cycle { EntryRole::Ignored } else { EntryRole::Directory })
}

async fn links_to_ancestor(client: &Client, name: &str) -> SftpResult<bool> {
    let resolve_path = |name: &str| {
        let path = client.source.to_remote_path(name);
        client.call_with_retries(move |session| {
            let path = path.clone();
            async move { session.await_response(session.sftp.canonicalize(path)).await }
        })
    };
    let target = resolve_path(name).await?;
    let parent = resolve_path(&name[..name.rfind('/').map_or(0, |index| index + 1)]).await?;
    Ok(format!("{parent}/").starts_with(&format!("{}/", target.trim_end_matches('/'))))
}

/// Returns whether `glob` can match a file under the directory called `name`.
fn can_contain_match(glob: &Pattern, name: &str) -> bool {
    let (segments, depth) = (Vec::from_iter(glob.as_str().split('/')), name.split('/').count());
    if segments.iter().take(depth).any(|segment| segment.contains("**")) {
        // `**` skips hidden directories, so one can match only if a later segment names it.
        let directory_name = name.rsplit('/').next().unwrap_or(name);
        return !is_hidden_path(directory_name) || segments.contains(&directory_name);
    }
    let parse_directories = || segments[..depth].join("/").parse::<Pattern>().ok();
    depth < segments.len() && parse_directories().is_none_or(|directories| directories.matches_path(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn visits_only_directories_that_can_contain_a_match() {
        for (glob, name, expected) in [
            ("out/*.csv", "out/archive", false),
            ("out/dt={day}/*.csv", "out/dt=1", true),
            ("out/dt={day}/*.csv", "out/archive", false),
            ("out/dt={day}/*.csv", "out/dt=1/old", false),
            ("out/**/*.csv", "out/a/b/c", true),
            ("out/**.csv", "out/a/b", true),
            ("out/**/*.csv", "out/a/.ssh", false),
            ("out/**/.in/*.csv", "out/a/.in", true),
        ] {
            assert_eq!(can_contain_match(&glob.parse().unwrap(), name), expected, "{glob} {name}");
        }
    }
}
