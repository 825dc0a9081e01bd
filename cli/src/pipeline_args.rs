//! Pipeline options that are passed as command-line flags.

use snowchute_config::Pipeline;
use snowchute_core::{Error, Result};
use toml::{Table, Value};

/// Options that control how sources are parsed.
#[derive(clap::Args)]
#[command(next_help_heading = "Parsing options")]
pub struct PipelineArgs {
    /// Dotted path to the records in a JSON or XML document
    #[arg(long, value_name = "PATH")]
    records: Option<String>,
    /// Load each JSON document unchanged into the single column `data`
    #[arg(long)]
    raw: bool,
    /// Character encoding of text that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Set any pipeline config key, such as -o delimiter=';' or -o columns.postcode=text
    #[arg(short, long = "option", value_name = "KEY=VALUE")]
    options: Vec<String>,
}

/// Options whose value is always a string, even if it parses as a TOML number or date.
const STRING_OPTIONS: [&str; 7] = ["comment", "sheet", "members", "records", "delimiter", "order_by", "trailer"];

impl PipelineArgs {
    /// Builds a pipeline from `base_options`, overridden by these flags.
    pub fn build_pipeline(&self, name: &str, base_options: Table) -> Result<Pipeline> {
        Ok(Pipeline::from_options(name, self.build_options(base_options)?)?)
    }

    /// Returns `base_options` overridden by these flags, as a `[pipelines.NAME]` table.
    pub fn build_options(&self, mut base_options: Table) -> Result<Table> {
        base_options.extend(self.records.clone().map(|path| ("records".to_owned(), path.into())));
        base_options.extend(self.encoding.clone().map(|label| ("encoding".to_owned(), label.into())));
        base_options.extend(self.raw.then(|| ("raw".to_owned(), true.into())));
        for option in &self.options {
            let build_syntax_error = || Error::Config(format!("`{option}` must be KEY=VALUE, such as skip_rows=2"));
            let (path, text) = option.split_once('=').ok_or_else(build_syntax_error)?;
            let is_accepted = |value: &Value| {
                value.is_str() || !STRING_OPTIONS.contains(&path) || (path == "order_by" && value.is_array())
            };
            let parsed = text.parse::<Value>().ok().filter(is_accepted);
            let mut keys = path.trim().split('.');
            let (last, mut table) = (keys.next_back().unwrap_or_default(), &mut base_options);
            for key in keys {
                table =
                    table.entry(key).or_insert(Table::new().into()).as_table_mut().ok_or_else(build_syntax_error)?;
            }
            table.insert(last.to_owned(), parsed.unwrap_or_else(|| text.into()));
        }
        Ok(base_options)
    }
}
