//! The source of a pipeline, with the values that are derived from it.

use snowchute_model::Pattern;
use snowchute_model::column_names::normalize_name;

use crate::fetch::Fetch;
use crate::location::Location;
use crate::object_keys::{ESCAPE_CHAR, get_directory_name, get_prefix};
use crate::raw_pipeline::RawPipeline;
use crate::sftp_source::SftpSource;

/// Represents any file when a directory name is matched against a glob.
const PLACEHOLDER_FILE_NAME: &str = "file";

/// The origin of a pipeline's data.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one value per pipeline, and boxing would prevent patterns")]
pub enum SourceConfig {
    Files(FileSource),
    Fetch(FetchSource),
}

/// Objects in the landing bucket, files on an SFTP server, or the files that `snowchute load` is given.
#[derive(Clone, Debug)]
pub struct FileSource {
    /// The value of `files`, or the glob of `sftp`. It is `None` if the files are command-line arguments.
    pub glob: Option<Pattern>,
    /// The server from which the files are copied to the work bucket, where they are read.
    pub sftp: Option<SftpSource>,
    /// It is `None` for `storage.landing`.
    pub landing: Option<Location>,
    pub grouping: FileGrouping,
    pub extract_to: Option<Location>,
    /// `glob` with its file name replaced by [`PLACEHOLDER_FILE_NAME`].
    pub(crate) directory_glob: Option<Pattern>,
    /// The normalized names of the captures in `directory_glob` that are columns.
    pub(crate) directory_captures: Vec<String>,
    /// The normalized names of the captures that are columns, and are constant within one source.
    pub(crate) source_captures: Vec<String>,
}

/// Which files form one load, as set by `multipart` and `completion_marker`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileGrouping {
    /// Each file is one load, but `replace` refuses files that are named like the parts of one export.
    Unspecified,
    /// Each file is one load.
    PerFile,
    /// Each directory is one load. With `completion_marker`, it loads only when that file is its newest.
    PerDirectory { completion_marker: Option<String> },
}

/// The responses to an HTTP request.
#[derive(Clone, Debug)]
pub struct FetchSource {
    pub request: Fetch,
    /// The result of [`Fetch::compute_feed_id`].
    pub feed_id: String,
    pub other_feeds: OtherFeeds,
}

/// The feed ids of the config's other requests, which distinguish their loads from those of this pipeline's earlier
/// requests.
#[derive(Clone, Debug, Default)]
pub struct OtherFeeds {
    pub all: Vec<String>,
    /// The feeds that are loaded into this pipeline's table.
    pub same_table: Vec<String>,
}

impl SourceConfig {
    /// Ignores the file options of a pipeline that has `fetch`. Validation rejects them.
    pub(crate) fn from_raw(raw: &RawPipeline) -> Self {
        match &raw.fetch {
            None => Self::Files(FileSource::from_raw(raw, None)),
            Some(request) if let Ok(sftp) = SftpSource::from_fetch(request) => {
                Self::Files(FileSource::from_raw(raw, Some(sftp)))
            }
            Some(request) => Self::Fetch(FetchSource {
                request: request.clone(),
                feed_id: request.compute_feed_id(),
                other_feeds: OtherFeeds::default(),
            }),
        }
    }

    /// Returns the options that only files have. To choose a behavior by source kind, match on `self` instead.
    pub fn as_files(&self) -> Option<&FileSource> {
        match self {
            Self::Files(source) => Some(source),
            Self::Fetch(_) => None,
        }
    }

    /// Returns the options that only a fetch has. To choose a behavior by source kind, match on `self` instead.
    pub fn as_fetch(&self) -> Option<&FetchSource> {
        match self {
            Self::Files(_) => None,
            Self::Fetch(source) => Some(source),
        }
    }

    /// Returns whether a source's name is the path or URL of a file or directory, as opposed to a generated key.
    pub fn is_named_by_path(&self) -> bool {
        match self {
            Self::Files(_) => true,
            Self::Fetch(_) => false,
        }
    }

    /// Returns whether the data is stored as responses in the work bucket, which `retention` and `unload` delete.
    pub fn stores_responses(&self) -> bool {
        match self {
            Self::Files(_) => false,
            Self::Fetch(_) => true,
        }
    }

    /// Returns whether a source can repeat records of an earlier one, which a load then skips even in `append` mode.
    pub fn can_repeat_records(&self) -> bool {
        match self {
            Self::Files(_) => false,
            Self::Fetch(_) => true,
        }
    }

    /// Returns whether a source can name key values for which it has no rows, as an empty `for_each` response does.
    pub fn can_have_empty_keys(&self) -> bool {
        match self {
            Self::Files(_) => false,
            Self::Fetch(_) => true,
        }
    }

    /// Returns the columns that are captured from the path and are constant within one source.
    pub(crate) fn get_captured_columns(&self) -> &[String] {
        match self {
            Self::Files(source) => &source.source_captures,
            Self::Fetch(_) => &[],
        }
    }
}

impl FileSource {
    fn from_raw(raw: &RawPipeline, sftp: Option<SftpSource>) -> Self {
        let glob = sftp.as_ref().map(|sftp| sftp.glob.clone()).or_else(|| raw.files.clone());
        let grouping = match (raw.multipart, raw.completion_marker.clone()) {
            (None, None) => FileGrouping::Unspecified,
            (Some(false), None) => FileGrouping::PerFile,
            (_, completion_marker) => FileGrouping::PerDirectory { completion_marker },
        };
        let directory_glob = glob.as_ref().and_then(build_directory_glob);
        let list_columns = |glob: Option<&Pattern>| -> Vec<String> {
            let is_placeholder =
                |name: &str| raw.table.iter().any(|table| table.iter_placeholders().any(|used| used == name));
            let names = glob.into_iter().flat_map(Pattern::get_capture_names);
            names.filter(|name| !is_placeholder(name)).map(|name| normalize_name(name)).collect()
        };
        let directory_captures = list_columns(directory_glob.as_ref());
        let source_captures = match grouping {
            FileGrouping::Unspecified | FileGrouping::PerFile => list_columns(glob.as_ref()),
            FileGrouping::PerDirectory { .. } => directory_captures.clone(),
        };
        let extract_to = raw.extract_to.clone();
        Self {
            glob,
            sftp,
            landing: raw.landing.clone(),
            grouping,
            extract_to,
            directory_glob,
            directory_captures,
            source_captures,
        }
    }

    /// Returns the glob that has the captures which are constant within one source.
    pub(crate) fn get_source_glob(&self) -> Option<&Pattern> {
        match self.grouping {
            FileGrouping::Unspecified | FileGrouping::PerFile => self.glob.as_ref(),
            FileGrouping::PerDirectory { .. } => self.directory_glob.as_ref(),
        }
    }

    /// Returns the captures that are constant within the source that `path` names or belongs to.
    pub(crate) fn extract_source_captures(&self, path: &str) -> Option<Vec<(String, String)>> {
        let path = match self.grouping {
            FileGrouping::Unspecified | FileGrouping::PerFile => path.to_owned(),
            FileGrouping::PerDirectory { .. } => {
                format!("{}{PLACEHOLDER_FILE_NAME}", get_prefix(get_directory_name(path)))
            }
        };
        let glob = self.get_source_glob()?;
        glob.extract_captures(&path).or_else(|| glob.extract_captures(&path.replace(ESCAPE_CHAR, "")))
    }

    /// Returns whether `glob` can match an object in the directory `name`.
    pub(crate) fn matches_directory(&self, name: &str) -> bool {
        let path = format!("{}{PLACEHOLDER_FILE_NAME}", get_prefix(name));
        self.directory_glob.as_ref().is_some_and(|glob| glob.matches_path(&path))
    }
}

/// Returns the normalized names of the captures in `glob`.
pub fn list_capture_columns(glob: Option<&Pattern>) -> Vec<String> {
    glob.into_iter().flat_map(Pattern::get_capture_names).map(|name| normalize_name(name)).collect()
}

fn build_directory_glob(glob: &Pattern) -> Option<Pattern> {
    let text = glob.as_str();
    let (directories, file_name) = text.split_at(text.rfind('/').map_or(0, |index| index + 1));
    let subdirectories = if file_name.contains("**") { "**/" } else { "" };
    format!("{directories}{subdirectories}{PLACEHOLDER_FILE_NAME}").parse().ok()
}
