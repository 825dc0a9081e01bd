//! Encodes the cells of one column of a batch in Parquet's plain encoding.

use snowchute_model::{ColumnType, Diagnostic, Hint};

use super::fast_path::FastPath;
use super::slow_path::{check_text, encode_value, is_inexact_number};
use crate::schema::{ColumnConstraints, InferenceState, InferredType, PhysicalType, TextDiagnostics, TypeConstraint};
use crate::value::short_date::check_century;
use crate::value::{Cell, ValueParser, is_typed_text};
use crate::write::Values;

const INEXACT_JSON: &str = "a number in this JSON value would be rounded, since VARIANT stores one with an exponent or \
    over 38 digits as a double; declare the column as text in `columns`";

/// The number of cells per batch that are checked for numbers like `19,99`, in a text or unselected column.
const MAX_SAMPLED_CELLS: u8 = 100;

/// Encodes one column. `push_cell` tries three paths in order: `fast_path` for common formats, `parsed_path` after a
/// full parse with `ValueOptions`, and type inference for a value that may change the column's type.
pub struct ColumnBuilder {
    pub values: Values,
    /// The index of the row that the next cell belongs to.
    pub next_row: u32,
    pub text_diagnostics: TextDiagnostics,
    /// Whether a later value changed the type of values that are already encoded. The batch must then be decoded again.
    pub is_stale: bool,
    pub constraints: ColumnConstraints,
    pub inference: InferenceState,
    inferred: InferredType,
    fast_path: FastPath,
    parsed_path: FastPath,
    sampled_count: u8,
}

impl ColumnBuilder {
    /// Reuses the allocation of `values`.
    pub fn new(
        constraints: ColumnConstraints,
        inference: InferenceState,
        parser: ValueParser,
        mut values: Values,
    ) -> Self {
        let inferred = inference.infer_type(&constraints, parser.options);
        values.reset_type(inferred.physical_type);
        let mut column = Self {
            values,
            next_row: 0,
            text_diagnostics: TextDiagnostics::default(),
            is_stale: false,
            constraints,
            inference,
            inferred,
            fast_path: FastPath::None,
            parsed_path: FastPath::None,
            sampled_count: 0,
        };
        column.select_fast_paths(parser);
        column
    }

    /// Encodes `cell` as the value of the next row. On failure, `values` lacks that row.
    #[inline(always)]
    pub fn push_cell(&mut self, cell: Cell, parser: ValueParser) -> Result<(), Diagnostic> {
        let row = self.next_row;
        self.next_row += 1;
        match cell {
            Cell::Null if !self.constraints.not_null => self.values.push_nulls(row, 1),
            _ if self.fast_path.try_push(cell, &mut self.values).is_some() => {}
            _ => return self.push_slow_path(row, cell, parser),
        }
        Ok(())
    }

    /// Encodes the leading `cells` that `fast_path` accepts, and returns their count. This is faster than `push_cell`.
    #[inline(always)]
    pub fn push_run<'t, T>(&mut self, cells: &[T], get_text: impl Fn(&T) -> Option<(usize, &'t [u8])>) -> usize {
        // The most common variants get their own monomorphized loops.
        match self.fast_path {
            FastPath::Text { max_bytes: usize::MAX } => self.push_while(cells, get_text, |length, text, values| {
                values.push_prefix(text, length);
                Some(())
            }),
            FastPath::Decimal64 { bounds, scale, limit } => {
                self.push_while(cells, get_text, move |length, text, values| {
                    FastPath::Decimal64 { bounds, scale, limit }.try_push(Cell::Untyped(&text[..length]), values)
                })
            }
            FastPath::None => 0,
            fast_path => self.push_while(cells, get_text, |length, text, values| {
                fast_path.try_push(Cell::Untyped(&text[..length]), values)
            }),
        }
    }

    #[inline(never)]
    fn push_while<'t, T>(
        &mut self,
        cells: &[T],
        get_text: impl Fn(&T) -> Option<(usize, &'t [u8])>,
        try_push: impl Fn(usize, &[u8], &mut Values) -> Option<()>,
    ) -> usize {
        let (mut row, is_nullable) = (self.next_row, !self.constraints.not_null);
        for cell in cells {
            match get_text(cell) {
                Some((0, _)) if is_nullable => self.values.push_nulls(row, 1),
                Some((length @ 1.., text)) if try_push(length, text, &mut self.values).is_some() => {}
                _ => break,
            }
            row += 1;
        }
        (row - std::mem::replace(&mut self.next_row, row)) as usize
    }

    #[inline(never)]
    fn push_slow_path(&mut self, row: u32, cell: Cell, parser: ValueParser) -> Result<(), Diagnostic> {
        if self.is_sampling() {
            self.sample_cell(cell, parser);
        }
        if !self.constraints.is_selected {
            return Ok(());
        }
        if self.is_null(cell, parser) {
            self.values.push_nulls(row, 1);
            return if self.constraints.not_null { Err("a value is required".into()) } else { Ok(()) };
        }
        self.try_parsed_path(cell, parser).map_or_else(|| self.push_with_inference(cell, parser), Ok)
    }

    #[inline(always)]
    fn try_parsed_path(&mut self, cell: Cell, parser: ValueParser) -> Option<()> {
        match self.parsed_path {
            FastPath::None | FastPath::Json | FastPath::Quoted(_) => None,
            FastPath::Text { .. } => {
                self.parsed_path.try_push(cell, &mut self.values).map(|()| self.record_diagnostics(cell, parser))
            }
            _ => {
                let value = self.inference.parse_without_inference(
                    cell,
                    self.inferred.locale_format,
                    &self.constraints,
                    parser,
                )?;
                self.parsed_path.try_push(Cell::Value(value), &mut self.values)
            }
        }
    }

    #[inline(never)]
    fn push_with_inference(&mut self, cell: Cell, parser: ValueParser) -> Result<(), Diagnostic> {
        let type_constraint = self.constraints.type_constraint;
        if self.inferred.text_fallback.is_some() && self.is_blank(cell) {
            // A blank cell does not affect inference, and a later value may still resolve the ambiguity.
            self.values.push_with_writer(|out| cell.write_text(out));
            return Ok(());
        }
        let cell = check_text(cell, &self.constraints, parser)?;
        if type_constraint == TypeConstraint::Infer
            && !self.inferred.column_type.is_some_and(ColumnType::is_text_or_json)
            && let Some(diagnostic) = check_century(cell, parser)
        {
            return Err(diagnostic);
        }
        let (cell, is_inexact_json) =
            if let Cell::InexactJson(json) = cell { (Cell::Json(json), true) } else { (cell, false) };
        let previous = self.inference;
        let values = self
            .inference
            .observe_cell(cell, &self.constraints, parser)
            .ok_or_else(|| self.inference.explain_mismatch(cell, &self.constraints, parser))?;
        if self.inference != previous {
            self.update_inferred_type(&previous, parser);
        }
        if self.is_stale {
            return Ok(());
        }
        match (self.inferred.physical_type, values[self.inferred.locale_format as usize]) {
            (PhysicalType::Json, _) if is_inexact_json || is_inexact_number(cell) => {
                return Err(Diagnostic::new(INEXACT_JSON, [Hint::declare_type(ColumnType::TEXT)]));
            }
            (PhysicalType::Json, _) => self.values.push_with_writer(|out| cell.write_json(out)),
            (PhysicalType::Text, _) => {
                self.values.push_with_writer(|out| cell.write_text(out));
                self.record_diagnostics(cell, parser);
            }
            (physical_type, value) => {
                value
                    .and_then(|value| encode_value(&mut self.values, physical_type, value))
                    .ok_or_else(|| self.inference.explain_mismatch(cell, &self.constraints, parser))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn is_sampling(&self) -> bool {
        let is_inferred_text = self.inferred.physical_type == PhysicalType::Text && self.constraints.is_inferred();
        self.sampled_count < MAX_SAMPLED_CELLS && (is_inferred_text || !self.constraints.is_selected)
    }

    fn sample_cell(&mut self, cell: Cell, parser: ValueParser) {
        self.inference.detect_comma_number(cell);
        self.sampled_count += 1;
        if self.sampled_count == MAX_SAMPLED_CELLS {
            self.select_fast_paths(parser);
        }
    }

    fn is_recording_diagnostics(&self) -> bool {
        let InferredType { physical_type, text_fallback, .. } = self.inferred;
        let is_inferred_text = physical_type == PhysicalType::Text
            && text_fallback.is_none()
            && self.constraints.type_constraint == TypeConstraint::Infer;
        is_inferred_text && self.text_diagnostics.is_recording() && !self.is_stale
    }

    #[inline]
    fn record_diagnostics(&mut self, cell: Cell, parser: ValueParser) {
        if self.is_recording_diagnostics() {
            self.text_diagnostics.record_cell(cell, parser);
            if !self.text_diagnostics.is_recording() {
                self.select_fast_paths(parser);
            }
        }
    }

    #[inline(always)]
    fn is_null(&mut self, cell: Cell, parser: ValueParser) -> bool {
        let (Cell::Untyped(text) | Cell::String(text) | Cell::Text(text) | Cell::Number(text)) = cell else {
            return cell == Cell::Null;
        };
        let text = text.trim_ascii();
        if parser.options.null_values.iter().any(|null| null.as_bytes() == text) {
            return true;
        }
        let is_blank = self.is_blank(cell) && !matches!(self.inferred.column_type, Some(ColumnType::Text(_)));
        self.text_diagnostics.has_blank_nulls |= is_blank;
        is_blank
    }

    fn is_blank(&self, cell: Cell) -> bool {
        match cell {
            Cell::Untyped(text) => text.trim_ascii_start().is_empty(),
            Cell::String(text) | Cell::Text(text) => {
                text.trim_ascii_start().is_empty()
                    && self
                        .constraints
                        .type_constraint
                        .get_fixed_type()
                        .is_some_and(|fixed_type| fixed_type != ColumnType::Json)
            }
            _ => false,
        }
    }

    fn update_inferred_type(&mut self, previous: &InferenceState, parser: ValueParser) {
        let (old, new) = (self.inferred, self.inference.infer_type(&self.constraints, parser.options));
        self.inferred = new;
        let used_format = previous.get_effective_locale_format(old);
        self.is_stale |= used_format.is_some_and(|used| used != new.locale_format) && self.values.has_values();
        if new.physical_type != old.physical_type {
            self.is_stale |= self.values.has_values()
                || (self.text_diagnostics.has_blank_nulls && new.physical_type == PhysicalType::Text);
            self.values.physical_type = new.physical_type;
        }
        self.select_fast_paths(parser);
    }

    #[cfg(test)]
    pub fn disable_fast_paths(&mut self) {
        (self.fast_path, self.parsed_path) = (FastPath::None, FastPath::None);
    }

    fn select_fast_paths(&mut self, parser: ValueParser) {
        self.parsed_path = FastPath::from_inference(&self.inference, self.inferred, &self.constraints, parser);
        let nulls = &parser.options.null_values;
        self.fast_path = match self.parsed_path {
            _ if self.is_sampling() => FastPath::None,
            _ if !self.constraints.is_selected => FastPath::Ignore,
            FastPath::Json => FastPath::Json,
            FastPath::Text { .. } if !nulls.is_empty() || self.is_recording_diagnostics() => FastPath::None,
            text @ FastPath::Text { .. } => text,
            _ if nulls.iter().any(|null| is_typed_text(null.as_bytes())) => FastPath::None,
            FastPath::Boolean => FastPath::Boolean,
            _ if parser.has_conflicting_format() => FastPath::None,
            // Only the full parser checks that a key's format is canonical.
            FastPath::Decimal64 { .. }
            | FastPath::Ambiguous { .. }
            | FastPath::Decimal128 { .. }
            | FastPath::Float(_)
                if self.constraints.is_key =>
            {
                FastPath::None
            }
            fast_path => fast_path,
        };
    }
}
