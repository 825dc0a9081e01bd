//! The pattern of the last line of a file, which states the file's control totals.

use regex_lite::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::column_names::normalize_name;

/// A regular expression for the entire last line. Its named groups capture the totals to verify.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Trailer {
    pattern: String,
    regex: Regex,
    /// The name of each group, and what it captures.
    totals: Vec<(String, ControlTotal)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ControlTotal {
    /// The number of data rows, including invalid ones.
    RowCount,
    /// The number of lines, including the header and the trailer.
    LineCount,
    /// The sum of the column with this normalized name.
    Sum(String),
}

impl Trailer {
    pub fn as_str(&self) -> &str {
        &self.pattern
    }

    pub fn get_totals(&self) -> &[(String, ControlTotal)] {
        &self.totals
    }

    pub fn iter_summed_columns(&self) -> impl Iterator<Item = &String> {
        self.totals.iter().filter_map(|(_, total)| if let ControlTotal::Sum(name) = total { Some(name) } else { None })
    }

    /// Returns whether the trailer counts rows, so that any row which is not data is detected.
    pub fn has_row_count(&self) -> bool {
        self.totals.iter().any(|(_, total)| *total == ControlTotal::RowCount)
    }

    /// Returns the groups of `line`, or `None` if it does not match. Trailing spaces and delimiters are ignored.
    pub fn match_line<'a>(&self, line: &'a str) -> Option<Captures<'a>> {
        self.regex.captures(line)
    }
}

impl TryFrom<String> for Trailer {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let compile = |source: &str| {
            Regex::new(source).map_err(|error| format!("`{pattern}` is not a regular expression: {error}"))
        };
        // A pattern such as `a)(b` is valid only once it is wrapped.
        let regex = compile(&pattern).and_then(|_| compile(&format!(r"\A\s*(?:{pattern})[\s,;|]*\z")))?;
        let parse_group = |name: &str| match (name, name.strip_prefix("sum_")) {
            ("row_count", _) => Ok((name.to_owned(), ControlTotal::RowCount)),
            ("line_count", _) => Ok((name.to_owned(), ControlTotal::LineCount)),
            (_, Some(column)) => Ok((name.to_owned(), ControlTotal::Sum(normalize_name(column)))),
            _ => Err(format!(
                "the group `{name}` would not be verified; name it `row_count`, `line_count` or `sum_COLUMN`, or \
                 remove its name"
            )),
        };
        let totals = regex.capture_names().flatten().map(parse_group).collect::<Result<_, _>>()?;
        Ok(Self { pattern, regex, totals })
    }
}

impl From<Trailer> for String {
    fn from(trailer: Trailer) -> Self {
        trailer.pattern
    }
}
