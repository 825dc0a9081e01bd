//! Searches for the options under which a refused file would load.
//!
//! Only the hints of each refusal are tried, and each trial converts the entire file, so every suggestion is verified.
//! The converter never hints at an option that would drop or shift valid data.

use snowchute_convert::ConversionSummary;
use snowchute_model::{Error, FixedWidthField, Hint, ProposedLayout};
use toml::{Table, Value};

/// Limits the search, because each trial can read the entire file.
const MAX_TRIALS: usize = 40;
const MAX_HINTS: usize = 8;
/// A file with more invalid rows than this is assumed not to match its pipeline.
const MAX_REJECTED: i64 = 100;

/// The summary of a conversion, and its first staged file.
type ConversionPreview = (ConversionSummary, Option<Vec<u8>>);

pub struct SuggestedOptions {
    /// The options to set.
    pub changes: Table,
    /// Other values of the last option that also work. Only the user can determine which is correct.
    pub alternatives: Vec<Table>,
    pub preview: ConversionPreview,
}

pub struct OptionSearch<'a> {
    /// Converts the file with the given options.
    convert: &'a dyn Fn(&Table) -> Result<ConversionPreview, Error>,
    base: &'a Table,
    trial_count: usize,
}

impl<'a> OptionSearch<'a> {
    pub fn new(base: &'a Table, convert: &'a dyn Fn(&Table) -> Result<ConversionPreview, Error>) -> Self {
        Self { convert, base, trial_count: 0 }
    }

    pub fn search_options(mut self, refusal: &Error) -> Option<SuggestedOptions> {
        self.extend_hints(&[], refusal)
    }

    /// Searches depth first. `refusal` is the result of the `applied` hints.
    fn extend_hints(&mut self, applied: &[Hint], refusal: &Error) -> Option<SuggestedOptions> {
        let is_new = |hint: &&Hint| !applied.iter().any(|applied_hint| is_same_option(applied_hint, hint));
        let hints: Vec<&Hint> =
            refusal.get_hints().iter().filter(is_new).filter(|hint| is_safe(hint, refusal)).collect();
        let add_hint = |hint: &Hint| [applied, std::slice::from_ref(hint)].concat();
        for (index, hint) in hints.iter().enumerate() {
            let extended = add_hint(hint);
            let changes = build_changes(self.base, &extended);
            match self.run_trial(&changes)? {
                Ok(preview) => {
                    let mut alternatives = Vec::new();
                    for other in hints[index + 1..].iter().filter(|other| is_same_option(hint, other)) {
                        if self
                            .run_trial(&build_changes(self.base, &add_hint(other)))
                            .is_some_and(|result| result.is_ok())
                        {
                            alternatives.push(build_changes(self.base, std::slice::from_ref(other)));
                        }
                    }
                    return Some(SuggestedOptions { changes, alternatives, preview });
                }
                Err(next) if extended.len() < MAX_HINTS && is_progress(refusal, &next) => {
                    if let Some(suggestion) = self.extend_hints(&extended, &next) {
                        return Some(suggestion);
                    }
                }
                Err(_) => {}
            }
        }
        matches!(refusal, Error::InvalidRows { .. }).then(|| self.allow_invalid_rows(applied))?
    }

    /// Suggests `max_rejected` as a last resort, for a few rows that no option makes valid.
    fn allow_invalid_rows(&mut self, applied: &[Hint]) -> Option<SuggestedOptions> {
        let mut changes = build_changes(self.base, applied);
        changes.insert("max_rejected".to_owned(), MAX_REJECTED.into());
        let preview = self.run_trial(&changes)?.ok()?;
        let ConversionSummary { rows_read, rows_rejected, .. } = preview.0;
        changes.insert("max_rejected".to_owned(), (rows_rejected as i64).into());
        (rows_rejected * 2 <= rows_read).then_some(SuggestedOptions { changes, alternatives: Vec::new(), preview })
    }

    /// Converts the file with `changes` applied. Returns `None` after `MAX_TRIALS` trials.
    fn run_trial(&mut self, changes: &Table) -> Option<Result<ConversionPreview, Error>> {
        self.trial_count += 1;
        let mut options = self.base.clone();
        merge_options(&mut options, changes.clone());
        (self.trial_count <= MAX_TRIALS).then(|| (self.convert)(&options))
    }
}

/// Adds `changes` to `options`, keeping the other keys of nested tables such as `columns`.
pub fn merge_options(options: &mut Table, changes: Table) {
    for (key, value) in changes {
        match (options.get_mut(&key), value) {
            (Some(Value::Table(nested)), Value::Table(nested_changes)) => merge_options(nested, nested_changes),
            (_, value) => drop(options.insert(key, value)),
        }
    }
}

/// Returns the options that `hints` set, for a pipeline that has the options in `base`.
pub fn build_changes(base: &Table, hints: &[Hint]) -> Table {
    let mut changes = Table::new();
    let nest = |key: &str, value: Value| Table::from_iter([(key.to_owned(), value)]);
    for hint in hints {
        let change = match hint {
            Hint::Set { option, value } => Value::try_from(value).map(|value| nest(option, value)).unwrap_or_default(),
            Hint::DeclareType { column, column_type } => {
                let mut value = Value::from(column_type.to_string());
                if base.get("columns").and_then(|columns| columns.get(column)).is_some_and(Value::is_table) {
                    value = nest("type", value).into();
                }
                nest("columns", nest(column, value).into())
            }
            Hint::SetLayout(layout) => build_layout_options(base, layout),
            Hint::AddNullValue(text) => {
                let current = changes.get("null_values").or(base.get("null_values")).and_then(Value::as_array);
                nest("null_values", [current.cloned().unwrap_or_default(), vec![text.as_str().into()]].concat().into())
            }
        };
        merge_options(&mut changes, change);
    }
    changes
}

fn build_layout_options(base: &Table, layout: &ProposedLayout) -> Table {
    let to_integer = |number: usize| Value::Integer(number as i64);
    let build_column = |field: &FixedWidthField| {
        let position = [("start", field.offset + 1), ("length", field.length)];
        (
            field.name.clone(),
            Table::from_iter(position.map(|(key, number)| (key.to_owned(), to_integer(number)))).into(),
        )
    };
    let mut options = Table::new();
    if layout.has_header {
        let skipped_count = base.get("skip_rows").and_then(Value::as_integer).unwrap_or(0);
        options.insert("skip_rows".to_owned(), (skipped_count + 1).into());
    }
    if layout.has_trailer {
        options.insert("skip_footer".to_owned(), 1.into());
    }
    options.insert("columns".to_owned(), layout.fields.iter().map(build_column).collect::<Table>().into());
    options
}

fn is_same_option(a: &Hint, b: &Hint) -> bool {
    match (a, b) {
        (Hint::Set { option: a, .. }, Hint::Set { option: b, .. }) => a == b,
        (Hint::DeclareType { column: a, .. }, Hint::DeclareType { column: b, .. }) => a == b,
        _ => a == b,
    }
}

/// Returns `false` for `ragged_rows` unless every row of the wrong width hints at it, because it would shift the values
/// of the other rows.
fn is_safe(hint: &Hint, refusal: &Error) -> bool {
    match (hint, refusal) {
        (Hint::Set { option: "ragged_rows", .. }, Error::InvalidRows { rows, .. }) => {
            rows.iter().all(|row| row.column.is_some() || row.hints.contains(hint))
        }
        _ => true,
    }
}

/// Returns whether a hint fixed one error and exposed another, without invalidating an earlier row.
fn is_progress(before: &Error, after: &Error) -> bool {
    match (before, after) {
        (Error::InvalidRows { rows: before, .. }, Error::InvalidRows { rows: after, .. }) => {
            let (before, after) = (before.first(), after.first());
            after.map(|row| row.line) >= before.map(|row| row.line) && after != before
        }
        _ => after.get_hints() != before.get_hints(),
    }
}
