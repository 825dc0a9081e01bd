//! Selects the members of an archive, and reports those that are skipped.

use std::collections::BTreeSet;
use std::fmt;

use snowchute_model::{Diagnostic, Hint, Pattern, Result, is_hidden_path, quote_prefix};

use super::member::{Member, Purpose};
use super::member_path;
use crate::limits;

/// The type of an archive entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Directory,
    /// A second name of an earlier member of a tar, which has no bytes of its own.
    HardLink,
    /// A symbolic link or a device.
    Special,
}

pub struct MemberFilter<'a> {
    members: Option<&'a Pattern>,
    purpose: Purpose,
    entry_count: usize,
    name_bytes: u64,
    paths: BTreeSet<String>,
    /// The path and data kind of the first member that was selected by default, without `members`.
    first_default_member: Option<(String, &'static str)>,
    has_delivered: bool,
    skipped: PathList,
    /// Listed after `skipped`, so that these paths do not displace more relevant ones.
    os_metadata: PathList,
}

impl<'a> MemberFilter<'a> {
    pub fn new(members: Option<&'a Pattern>, purpose: Purpose) -> Self {
        let (paths, skipped, os_metadata) = Default::default();
        let (entry_count, name_bytes, first_default_member, has_delivered) = Default::default();
        Self {
            members,
            purpose,
            entry_count,
            name_bytes,
            paths,
            first_default_member,
            has_delivered,
            skipped,
            os_metadata,
        }
    }

    /// Unregisters the path of `archive`, which becomes a directory once it is opened.
    pub fn enter_archive(&mut self, archive: &Member) {
        self.paths.remove(&archive.path);
        if self.purpose == Purpose::Load {
            self.paths.remove(member_path::strip_compression_suffix(&archive.path));
        }
    }

    /// Counts `entry_count` entries before they are read. Fails if the total exceeds [`limits::MAX_MEMBERS`].
    pub fn count_entries(&mut self, archive: &Member, entry_count: usize) -> Result<()> {
        self.entry_count = self.entry_count.saturating_add(entry_count);
        if self.entry_count > limits::MAX_MEMBERS {
            return Err(archive.build_error(format_args!("it has more than {} members; split it", limits::MAX_MEMBERS)));
        }
        Ok(())
    }

    /// Returns the member for the entry `name`, or `None` if it is neither selected nor an archive to search.
    pub fn select_entry(&mut self, archive: &Member, name: &str, kind: EntryKind) -> Result<Option<Member>> {
        if kind == EntryKind::Directory {
            return Ok(None);
        }
        let mut relative_path = member_path::normalize_path(name);
        if relative_path.is_empty() {
            // A member that was zipped from a pipe may have no name.
            relative_path = member_path::split_extension(member_path::get_file_name(&archive.path)).0.to_owned();
        }
        let path =
            if archive.is_in_archive { format!("{}/{relative_path}", archive.path) } else { relative_path.clone() };
        self.name_bytes += path.len() as u64;
        if self.name_bytes > limits::MAX_DIRECTORY_BYTES {
            return Err(archive.build_error(format_directory_limit_error()));
        }
        if member_path::is_os_metadata_file(&relative_path) {
            self.os_metadata.add_path(&path, "");
            return Ok(None);
        }
        if kind == EntryKind::Special {
            self.skipped.add_path(&path, " (a link or device)");
            return Ok(None);
        }
        let name = format!("{}/{}", archive.name, relative_path.replace(char::is_control, "?"));
        let mut member = Member { name, path, is_in_archive: true, is_presumed_document: false, ..archive.clone() };
        if !self.is_selected(&mut member, &relative_path)? {
            self.skipped.add_path(&member.path, "");
            return Ok(None);
        }
        if kind == EntryKind::HardLink && !member.is_presumed_document {
            return Err(member.build_error(
                "it is a hard link, which has no bytes of its own; pack the tar with `--hard-dereference`, or set \
                 `members` to the other files",
            ));
        }
        if member.get_captures().iter().map(|(_, text)| text.len()).sum::<usize>() > limits::MAX_IDENTIFIER_BYTES {
            let limit = limits::MAX_IDENTIFIER_BYTES;
            return Err(archive.build_error(format_args!("`members` captures more than the limit of {limit} bytes")));
        }
        self.register_path(&member)?;
        Ok(Some(member))
    }

    /// Returns whether `member` is selected, and sets its captures and whether it remains compressed.
    fn is_selected(&mut self, member: &mut Member, relative_path: &str) -> Result<bool> {
        let is_extracting = self.purpose == Purpose::Extract;
        if let Some(captures) = self.match_captures(&member.path, relative_path) {
            (member.captures, member.remains_packed) = (Some(captures), is_extracting);
            return Ok(true);
        }
        let is_skipped_as_hidden = is_hidden_path(relative_path) && !is_extracting && self.members.is_none();
        if member_path::is_archive(relative_path) && !is_skipped_as_hidden {
            return Ok(true);
        }
        let decompressed = member_path::strip_compression_suffix(&member.path).to_owned();
        if let Some(captures) = self.match_captures(&decompressed, member_path::strip_compression_suffix(relative_path))
        {
            (member.captures, member.path) = (Some(captures), decompressed);
            return Ok(true);
        }
        member.remains_packed = is_extracting;
        Ok(self.is_covered_by_pattern(member) && !is_skipped_as_hidden && (is_extracting || self.is_data(member)?))
    }

    fn match_captures(&self, path: &str, relative_path: &str) -> Option<Vec<(String, String)>> {
        let members = self.members?;
        match members.as_str().contains('/') {
            true => members.extract_captures(path).or_else(|| members.extract_captures(relative_path)),
            false if is_hidden_path(&path[..path.rfind('/').unwrap_or(0)]) => None,
            false => members.extract_captures(member_path::get_file_name(path)),
        }
    }

    fn is_covered_by_pattern(&self, member: &Member) -> bool {
        self.members.is_none() || member.captures.is_some()
    }

    /// Returns whether `member` may be data. Fails if its kind differs from the first member's, because files of
    /// different kinds are rarely one table, and either could be the intended one.
    fn is_data(&mut self, member: &mut Member) -> Result<bool> {
        if member_path::has_document_name(&member.path) {
            member.is_presumed_document = true;
            return Ok(true);
        }
        let Some(kind) = member_path::get_data_kind(&member.path) else { return Ok(false) };
        let (first, first_kind) = self.first_default_member.get_or_insert_with(|| (member.path.clone(), kind));
        if *first_kind != kind {
            let message = format!(
                "it is another kind of file than {}; set `members` to those that belong in the table, such as \
                 `*.csv`, or to `*` for all",
                quote_prefix(first.as_bytes())
            );
            // A member of an unknown kind, such as `notes.txt`, is the less likely to be the data.
            let data_path = if first_kind.is_empty() { &member.path } else { &*first };
            let pattern = format!("*.{}", member_path::get_extension(member_path::strip_compression_suffix(data_path)));
            let hint =
                (first_kind.is_empty() || kind.is_empty()).then(|| Hint::set_option("members", pattern.as_str()));
            return Err(member.build_error(Diagnostic::new(message, hint)));
        }
        Ok(true)
    }

    fn register_path(&mut self, member: &Member) -> Result<()> {
        let path = &member.path;
        if self.purpose == Purpose::Extract {
            if let Some(reason) = member_path::check_path_safety(path) {
                return Err(member.build_error(reason));
            }
            let directory_prefix = format!("{path}/");
            let has_descendant = self
                .paths
                .range(directory_prefix.clone()..)
                .next()
                .is_some_and(|other_path| other_path.starts_with(&directory_prefix));
            let mut directories = path.match_indices('/').map(|(slash, _)| &path[..slash]);
            if has_descendant || directories.any(|directory| self.paths.contains(directory)) {
                return Err(member.build_error("the archive has a file and a directory of the same name"));
            }
        }
        // `a.csv.gz` beside `a.csv` is a copy of it, whose rows would load twice.
        let path = if self.purpose == Purpose::Load { member_path::strip_compression_suffix(path) } else { path };
        if !self.paths.insert(path.to_owned()) {
            return Err(member.build_error(
                "the archive has two members of this name, compressed or not, and either could be the right one",
            ));
        }
        Ok(())
    }

    /// Returns whether to deliver `member`, which is not an archive. `head` holds its first bytes.
    pub fn confirm_file(&mut self, member: &Member, head: &[u8]) -> Result<bool> {
        let is_selected = match (member.is_in_archive, self.purpose) {
            _ if member.is_presumed_document && is_delimited_text(head) => {
                return Err(member.build_error(
                    "it is named like documentation, but holds delimited text; set `members` to the files that belong \
                     in the table",
                ));
            }
            _ if member.is_presumed_document => false,
            (true, _) => self.is_covered_by_pattern(member),
            (false, Purpose::Load) => true,
            (false, Purpose::Extract) => {
                member_path::check_path_safety(&member.path)
                    .map_or(Ok(()), |reason| Err(member.build_error(reason)))?;
                self.members.is_none() || self.match_captures(&member.path, &member.path).is_some()
            }
        };
        if !is_selected {
            self.skipped.add_path(&member.path, "");
        }
        self.has_delivered |= is_selected;
        Ok(is_selected)
    }

    /// Returns a note that lists the skipped members, if any. Fails if no member was delivered.
    pub fn summarize_skipped(self) -> Result<Option<String>, String> {
        let skipped = self.skipped.append_list(self.os_metadata);
        match (self.has_delivered, skipped.count, self.members) {
            (true, 0, _) => Ok(None),
            (true, _, _) => Ok(Some(format!("skipped {skipped}"))),
            (false, 0, _) => Err("it holds no files".to_owned()),
            (false, _, Some(members)) => {
                Err(format!("nothing in it matches `members = \"{members}\"`; it holds {skipped}"))
            }
            (false, _, None) => Err(format!("it holds no data files, only {skipped}")),
        }
    }
}

/// Returns whether `head` has two or more lines, or one long one, and each has the same delimiter between two fields.
fn is_delimited_text(head: &[u8]) -> bool {
    let mut lines: Vec<&[u8]> = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect();
    // The last line is empty, or may be truncated.
    lines.truncate((lines.len() - 1).max(1));
    let min_count = if lines.len() > 1 { 1 } else { 3 };
    // Prose has a space after a comma or a semicolon.
    let count_delimiters =
        |line: &[u8], delimiter| line.windows(2).filter(|pair| pair[0] == delimiter && pair[1] != b' ').count();
    b",;\t|".iter().any(|&delimiter| lines.iter().all(|line| count_delimiters(line, delimiter) >= min_count))
}

pub fn format_directory_limit_error() -> String {
    format!("its list of members takes more than {} MiB; split it", limits::MAX_DIRECTORY_BYTES >> 20)
}

/// A count of paths, with the first `MAX_LISTED_PATHS` of them.
#[derive(Default)]
struct PathList {
    listed_paths: Vec<String>,
    count: usize,
}

const MAX_LISTED_PATHS: usize = 20;

impl PathList {
    fn add_path(&mut self, path: &str, suffix: &str) {
        self.count += 1;
        if self.listed_paths.len() < MAX_LISTED_PATHS {
            self.listed_paths.push(quote_prefix(path.as_bytes()) + suffix);
        }
    }

    fn append_list(self, other: Self) -> Self {
        let listed_paths = self.listed_paths.into_iter().chain(other.listed_paths).take(MAX_LISTED_PATHS).collect();
        Self { listed_paths, count: self.count + other.count }
    }
}

impl fmt::Display for PathList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.listed_paths.join(", "))?;
        match self.count - self.listed_paths.len() {
            0 => Ok(()),
            omitted_count => write!(f, " and {omitted_count} more"),
        }
    }
}
