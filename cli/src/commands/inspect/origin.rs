//! Where the inspected data comes from, which determines its initial options and the config that is suggested for it.

use snowchute_config::Pipeline;
use snowchute_core::{Error, Result};
use toml::{Table, Value};

pub enum Origin<'a> {
    /// A configured pipeline reads the data. `charset` is the encoding that an HTTP response declared.
    Pipeline { pipeline: &'a Pipeline, charset: Option<String> },
    /// No pipeline reads the file with this key.
    File(&'a str),
    /// No pipeline fetches this URL.
    Url(&'a str),
}

impl Origin<'_> {
    pub fn get_pipeline(&self) -> Option<&Pipeline> {
        match self {
            Self::Pipeline { pipeline, .. } => Some(pipeline),
            Self::File(_) | Self::Url(_) => None,
        }
    }

    /// Returns the options that apply before those of the command line.
    pub fn export_options(&self) -> Result<Table> {
        let Self::Pipeline { pipeline, charset } = self else { return Ok(Table::new()) };
        let mut options = pipeline
            .export_options()
            .map_err(|error| Error::from_source("cannot copy the pipeline's options", error))?;
        if let Some(charset) = charset {
            options.entry("encoding").or_insert(charset.as_str().into());
        }
        Ok(options)
    }

    /// Returns the lines of config that precede the suggested options.
    pub fn format_heading(&self, table: &str, has_new_options: bool) -> String {
        let source = match self {
            Self::Pipeline { pipeline, .. } if has_new_options => {
                return format!("# Set in [pipelines.{}]:", pipeline.name);
            }
            Self::Pipeline { pipeline, .. } => {
                return format!("# The pipeline `{}` reads it with no new options.", pipeline.name);
            }
            Self::File(key) => format!("files = {}", Value::from(suggest_glob(key))),
            Self::Url(url) => format!("fetch.url = {}\nschedule = \"0 6 * * *\"", Value::from(*url)),
        };
        format!("[pipelines.{table}]\n{source}\ntable = \"{table}\"")
    }
}

/// Replaces the dates and numbers in the file name of `key`, which differ in later files, with a wildcard.
fn suggest_glob(key: &str) -> String {
    let (directory, file) = key.split_at(key.rfind('/').map_or(0, |slash| slash + 1));
    let (file_stem, extension) = file.split_at(file.find('.').unwrap_or(file.len()));
    let name_prefix = file_stem.split(char::is_numeric).next().unwrap_or_default();
    format!("{directory}{name_prefix}*{extension}")
}

/// Derives a table name from the file name without dates and numbers, or else from the directory name.
pub fn suggest_table_name(source: &str) -> String {
    let mut names = source.rsplit('/').map(|part| {
        let words = part.split('.').next().unwrap_or_default().split(|c: char| !c.is_ascii_alphanumeric());
        words.filter(|word| word.starts_with(char::is_alphabetic)).collect::<Vec<_>>().join("_").to_lowercase()
    });
    names.find(|name| !name.is_empty()).unwrap_or("data".to_owned())
}
