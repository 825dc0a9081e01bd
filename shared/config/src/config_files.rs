//! Reads a config file and the files that its `include` selects, and combines them into one TOML document.
//!
//! The files share one range of byte offsets, as if they were concatenated. The offset of any key in the combined
//! document therefore identifies its file and its line.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use snowchute_model::Pattern;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};
use walkdir::WalkDir;

use crate::document::{as_table_mut, find_offset, find_table, shift_offsets};
use crate::error::{ConfigError, rewrite_serde_message};

/// The top-level tables that an included file can add to.
const INCLUDED_TABLES: [&str; 3] = ["pipelines", "connections", "env"];
/// The tables that only one file can define.
const NAMED_TABLES: [&str; 2] = ["pipelines", "connections"];

struct ConfigFile {
    /// Identifies the file in error messages.
    name: String,
    text: String,
    /// The offset of the first byte of `text` in the combined document.
    start_offset: usize,
}

/// The main file, followed by the included files.
pub struct ConfigFiles(Vec<ConfigFile>);

#[derive(Deserialize)]
struct IncludeKey {
    #[serde(default)]
    include: Vec<Spanned<String>>,
}

/// Returns the config at `path` as one TOML document that needs no other file. Without `include`, it is the file's text.
pub fn read_self_contained(path: &Path) -> Result<String, ConfigError> {
    let (mut files, _) = ConfigFiles::read_from_path(path)?;
    if files.0.len() == 1 {
        return Ok(files.0.remove(0).text);
    }
    let document = toml::Table::deserialize(Deserializer::from(files.parse_document()?));
    let entries = document.map_err(|error| files.convert_error(&error))?.into_iter();
    // Inline tables preserve the order of keys, on which the bytes of a request body depend.
    Ok(entries.filter(|(key, _)| key != "include").map(|(key, value)| format!("{key} = {value}\n")).collect())
}

impl ConfigFiles {
    /// Reads the main file at `path` and the files that it includes. Also returns its absolute directory.
    pub fn read_from_path(path: &Path) -> Result<(Self, PathBuf), ConfigError> {
        let text = read_text(path)?;
        let directory = path.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let root = resolve_path(directory)?;
        Ok((Self::read_includes(text, &path.display().to_string(), &root)?, root))
    }

    /// Reads the files that `text` includes. `name` is the path of `text` for messages, and `root` is its directory.
    pub fn read_includes(text: String, name: &str, root: &Path) -> Result<Self, ConfigError> {
        let mut files = Self(vec![ConfigFile { name: name.to_owned(), text, start_offset: 0 }]);
        let IncludeKey { include } = toml::from_str(&files.0[0].text).map_err(|error| files.convert_error(&error))?;
        // A pattern such as `*.toml` also matches the main file.
        let main_path = Path::new(name).file_name().and_then(|name| root.join(name).canonicalize().ok());
        let mut visited_paths = Vec::from_iter(main_path);
        for pattern in include {
            let paths = list_matching_files(pattern.get_ref(), root)
                .map_err(|reason| files.build_error(Some(pattern.span().start), &format!("include: {reason}")))?;
            for relative_path in paths {
                let path = resolve_path(&root.join(&relative_path))?;
                if !visited_paths.contains(&path) {
                    let name = Path::new(name).with_file_name(relative_path).display().to_string();
                    let start_offset = files.0.last().map_or(0, |last| last.start_offset + last.text.len() + 1);
                    files.0.push(ConfigFile { name, text: read_text(&path)?, start_offset });
                    visited_paths.push(path);
                }
            }
        }
        Ok(files)
    }

    /// Parses the files into one document.
    pub fn parse_document(&self) -> Result<Spanned<DeTable<'_>>, ConfigError> {
        let mut document = self.parse_file(&self.0[0])?;
        for file in &self.0[1..] {
            let included = shift_offsets(self.parse_file(file)?.into_inner(), file.start_offset);
            if let Some(key) = included.keys().find(|key| !INCLUDED_TABLES.contains(&key.get_ref().as_ref())) {
                let message = format!("{key}: an included file can set only `pipelines`, `connections` and `env`");
                return Err(self.build_error(Some(key.span().start), &message));
            }
            self.add_entries(document.get_mut(), included, "")?;
        }
        let mut environments = find_table(document.get_ref(), "env").into_iter().flat_map(DeTable::values);
        match environments.find_map(|overrides| find_offset(overrides.get_ref().as_table()?, "include")) {
            Some(offset) => Err(self.build_error(Some(offset), "include: an environment cannot override this key")),
            None => Ok(document),
        }
    }

    /// Returns an error that names the file and the line at `offset`. It omits the content of the line, which may
    /// contain a pasted secret.
    pub fn build_error(&self, offset: Option<usize>, message: &str) -> ConfigError {
        let location = offset.map_or_else(|| self.0[0].name.clone(), |offset| self.format_location(offset));
        ConfigError::Invalid(format!("{location}: {message}"))
    }

    /// Converts an error in deserializing the combined document.
    pub fn convert_error(&self, error: &toml::de::Error) -> ConfigError {
        self.build_error(error.span().map(|span| span.start), &rewrite_serde_message(error.message()))
    }

    fn parse_file<'a>(&self, file: &'a ConfigFile) -> Result<Spanned<DeTable<'a>>, ConfigError> {
        DeTable::parse(&file.text).map_err(|error| {
            self.build_error(Some(file.start_offset + error.span().map_or(0, |span| span.start)), error.message())
        })
    }

    /// Adds the entries of `included` to `table`, whose dotted path is `path`. Fails if both define a key.
    fn add_entries<'i>(&self, table: &mut DeTable<'i>, included: DeTable<'i>, path: &str) -> Result<(), ConfigError> {
        for (key, value) in included {
            let Some(defined_offset) = table.get_key_value(&key).map(|(defined_key, _)| defined_key.span().start)
            else {
                table.insert(key, value);
                continue;
            };
            let key_path = if path.is_empty() { key.to_string() } else { format!("{path}.{key}") };
            match (table.get_mut(&key).and_then(as_table_mut), value.get_ref().as_table()) {
                (Some(inner), Some(included)) if !NAMED_TABLES.contains(&path) => {
                    self.add_entries(inner, included.clone(), &key_path)?;
                }
                _ => {
                    let message = format!("{key_path}: is already defined in {}", self.format_location(defined_offset));
                    return Err(self.build_error(Some(key.span().start), &message));
                }
            }
        }
        Ok(())
    }

    fn format_location(&self, offset: usize) -> String {
        let file = &self.0[self.0.partition_point(|file| file.start_offset <= offset) - 1];
        let preceding_bytes = file.text.bytes().take(offset - file.start_offset);
        format!("{}, line {}", file.name, preceding_bytes.filter(|byte| *byte == b'\n').count() + 1)
    }
}

/// Returns the paths that match the glob `text` in alphabetical order, relative to `root`. Fails if there are none.
fn list_matching_files(text: &str, root: &Path) -> Result<Vec<String>, String> {
    // The leading directories are not part of the pattern, so they can be absolute or contain `..`.
    let literal_length = text.find(['*', '?', '[', '{']).unwrap_or(text.len());
    let (prefix, glob) = text.split_at(text[..literal_length].rfind('/').map_or(0, |index| index + 1));
    let pattern = glob.parse::<Pattern>().map_err(|_| format!("`{text}` must be a path or a glob of files"))?;
    let (directory, mut paths) = (root.join(prefix), Vec::new());
    let max_depth = if glob.contains("**") { usize::MAX } else { glob.split('/').count() };
    let walker = directory.is_dir().then(|| WalkDir::new(&directory).max_depth(max_depth).sort_by_file_name());
    for entry in walker.into_iter().flatten() {
        let entry = entry.map_err(|error| error.to_string())?;
        let segments = entry.path().strip_prefix(&directory).into_iter().flatten();
        let path = segments.map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/");
        if pattern.matches_path(&path) && !entry.path().is_dir() {
            paths.push(format!("{prefix}{path}"));
        }
    }
    if paths.is_empty() { Err(format!("no file matches `{text}`")) } else { Ok(paths) }
}

fn read_text(path: &Path) -> Result<String, ConfigError> {
    std::fs::read_to_string(path).map_err(|source| ConfigError::Unreadable { path: path.to_owned(), source })
}

fn resolve_path(path: &Path) -> Result<PathBuf, ConfigError> {
    path.canonicalize().map_err(|source| ConfigError::Unreadable { path: path.to_owned(), source })
}
