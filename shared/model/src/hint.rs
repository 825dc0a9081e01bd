//! Messages that carry the options which resolve them, so that no caller has to parse message text.

use std::error::Error as StdError;
use std::fmt::Display;
use std::sync::Arc;

use crate::column_type::ColumnType;
use crate::fixed_width::ProposedLayout;

/// The text of an error, of an invalid row's reason or of a note, with its hints.
///
/// It converts from anything that is `Display`. It is not `Display` itself, so that formatting cannot drop its hints.
#[derive(Clone, Debug, Default)]
pub struct Diagnostic {
    pub message: String,
    /// Alternatives, the most likely first. A hint must never drop or shift valid data.
    pub hints: Vec<Hint>,
    /// The error that caused this one. `message` already includes its text.
    pub source: Option<Arc<dyn StdError + Send + Sync>>,
}

/// Ignores `source`, which cannot be compared.
impl PartialEq for Diagnostic {
    fn eq(&self, other: &Self) -> bool {
        self.message == other.message && self.hints == other.hints
    }
}

impl Eq for Diagnostic {}

impl<T: Display> From<T> for Diagnostic {
    fn from(message: T) -> Self {
        Self::new(message, [])
    }
}

impl Diagnostic {
    pub fn new(message: impl Display, hints: impl IntoIterator<Item = Hint>) -> Self {
        Self { message: message.to_string(), hints: hints.into_iter().collect(), source: None }
    }

    /// Creates a diagnostic that retains `source`. `message` should include the text of `source`.
    pub fn with_source(message: impl Display, source: impl StdError + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..Self::from(message) }
    }

    /// Inserts `prefix` and a colon before the message.
    pub fn add_prefix(self, prefix: impl Display) -> Self {
        Self { message: format!("{prefix}: {}", self.message), ..self }
    }

    /// Sets the column of each hint that [`Hint::declare_type`] created.
    pub fn bind_column(mut self, column_name: &str) -> Self {
        for hint in &mut self.hints {
            if let Hint::DeclareType { column, .. } = hint {
                column_name.clone_into(column);
            }
        }
        self
    }
}

/// A change to a pipeline's options.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    /// `option = value`
    Set { option: &'static str, value: HintValue },
    /// `columns.COLUMN = "TYPE"`
    DeclareType { column: String, column_type: ColumnType },
    /// Appends an item to `null_values`.
    AddNullValue(String),
    /// The `start` and `length` of each column of a fixed-width file, and the lines to skip.
    SetLayout(ProposedLayout),
}

impl Hint {
    pub fn set_option(option: &'static str, value: impl Into<HintValue>) -> Self {
        Self::Set { option, value: value.into() }
    }

    /// Creates a hint with no column name. [`Diagnostic::bind_column`] sets the name when the cell is rejected.
    pub fn declare_type(column_type: ColumnType) -> Self {
        Self::DeclareType { column: String::new(), column_type }
    }
}

/// An option's value, which serializes as it is written in the config.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(untagged)]
pub enum HintValue {
    Boolean(bool),
    Integer(usize),
    Text(String),
    List(Vec<String>),
}

impl From<bool> for HintValue {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl From<usize> for HintValue {
    fn from(value: usize) -> Self {
        Self::Integer(value)
    }
}

impl From<&str> for HintValue {
    fn from(value: &str) -> Self {
        Self::Text(value.to_owned())
    }
}

impl From<Vec<String>> for HintValue {
    fn from(value: Vec<String>) -> Self {
        Self::List(value)
    }
}
