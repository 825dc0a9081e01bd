//! Reads JSON and JSON Lines, and locates the records according to the `records` and `entries` options.

mod record_decoder;
mod scanner;
mod structure_checks;

use std::ops::Range;
use std::sync::Arc;

use snowchute_model::{Error, FieldOrigin, Header, Result, SourceField};

use super::batch_builder::BatchBuilder;
use super::header_names::build_header_keys;
use super::parent_fields::OwnedScalar;
use super::records::RecordCollector;
use super::text_buffer::TextBuffer;
use crate::batch::InputFile;
use crate::limits;
use crate::value::json::format_depth_error;
use record_decoder::RecordLayout;
use scanner::Scanner;

/// The maximum lookahead when searching for the end of the first line.
const FIRST_LINE_BYTES: usize = 256 << 10;
const MAX_SKIPPED_KEYS: usize = 20;
/// The maximum length of a key in an error message.
const MAX_LISTED_KEY_CHARS: usize = 80;

/// Reads the records of `text`. `is_declared_jsonl` is true if the file extension or `format` specifies JSON Lines.
pub fn read_json(
    file: &Arc<InputFile>,
    text: &mut TextBuffer,
    is_declared_jsonl: bool,
    builder: &mut BatchBuilder,
) -> Result<()> {
    let options = builder.options;
    let layout = match options.entries.last() {
        _ if options.raw => RecordLayout::Raw,
        Some(value) => RecordLayout::SingleColumn(value.clone()),
        None => RecordLayout::Keyed,
    };
    let path: Vec<&str> = options.records.iter().flat_map(|path| path.split('.')).collect();
    let mut walker = DocumentWalker {
        scanner: Scanner::new(text),
        collector: RecordCollector::new(file, builder, layout),
        is_first_record: true,
        match_count: 0,
        missing_count: 0,
        available_keys: Vec::new(),
        skipped_keys: Vec::new(),
    };
    if path.is_empty() && options.entries.is_empty() && walker.is_line_delimited(is_declared_jsonl)? {
        while walker.scanner.peek_byte()?.is_some() {
            let (line, span) = (walker.scanner.get_line(), walker.scanner.scan_line()?);
            walker.add_record(span, line)?;
        }
    }
    let has_row_options = !path.is_empty() || !options.entries.is_empty() || options.raw;
    if !has_row_options && !is_declared_jsonl && walker.scanner.peek_byte()? == Some(b'{') {
        walker.read_first_object()?;
    }
    while walker.scanner.peek_byte()?.is_some() {
        walker.visit_path(&path, 0)?;
    }
    walker.finish_file(&path)
}

struct DocumentWalker<'w, 't, 'a, 'f> {
    scanner: Scanner<'t, 'a>,
    collector: RecordCollector<'w, 'f, RecordLayout>,
    is_first_record: bool,
    /// The number of objects that contain the last key of the path, and the number that lack a key of the path.
    match_count: u64,
    missing_count: u64,
    /// The keys of the first object that lacks a key of the path, for the error message.
    available_keys: Vec<String>,
    /// The keys of sibling objects and arrays along the path, which are not loaded.
    skipped_keys: Vec<String>,
}

impl DocumentWalker<'_, '_, '_, '_> {
    /// Returns `true` if the file can be read line by line, so that a malformed record invalidates only its own row.
    fn is_line_delimited(&mut self, is_declared_jsonl: bool) -> Result<bool> {
        let Some(first @ (b'{' | b'[')) = self.scanner.peek_byte()? else { return Ok(is_declared_jsonl) };
        let lookahead = self.scanner.peek_bytes(FIRST_LINE_BYTES)?;
        let (line, rest) = lookahead.split_at(memchr::memchr2(b'\n', b'\r', lookahead).unwrap_or(lookahead.len()));
        let (line, next) = (line.trim_ascii(), rest.trim_ascii_start().first().copied());
        let is_object_array = first == b'[' && matches!(line[1..].trim_ascii_start(), [b'{' | b']', ..]);
        Ok(match next {
            _ if is_object_array => false,
            Some(next) if is_declared_jsonl && first == b'{' && next == b'{' => true,
            Some(_) => scanner::measure_value(line) == Some(line.len()),
            None => is_declared_jsonl && first == b'[',
        })
    }

    /// Visits the records that `path` selects in the next value. Arrays along the path are iterated.
    fn visit_path(&mut self, path: &[&str], depth: usize) -> Result<()> {
        if depth > limits::MAX_NESTING_DEPTH {
            return Err(self.scanner.build_error(format_depth_error()));
        }
        let entries = &self.collector.builder.options.entries;
        match (self.scanner.peek_byte()?, path) {
            (Some(b'['), []) if entries.is_empty() => self.visit_items(Self::read_record),
            (Some(b'['), _) => self.visit_items(|walker| walker.visit_path(path, depth + 1)),
            (Some(b'{'), [key, rest @ ..]) => self.visit_object(key, rest, depth),
            (Some(b'{'), []) if !entries.is_empty() => self.visit_entries(&entries[..entries.len() - 1]),
            (Some(b'{'), []) => self.read_record(),
            (_, []) if depth == 0 && entries.is_empty() => self.read_record(),
            _ => match self.read_scalar()? {
                OwnedScalar::Null => Ok(()),
                _ => Err(self.scanner.build_error("`records` or `entries` selects a scalar value here, and not rows")),
            },
        }
    }

    fn visit_items(&mut self, mut visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.visit_elements(b'[', b']', &mut visit)
    }

    fn visit_fields(&mut self, mut visit: impl FnMut(&mut Self, String) -> Result<()>) -> Result<()> {
        self.visit_elements(b'{', b'}', &mut |walker| {
            let OwnedScalar::String(key) = walker.read_scalar()? else {
                return Err(walker.scanner.build_error("this is not valid JSON: a key must be a string"));
            };
            walker.scanner.expect_byte(b":")?;
            visit(walker, String::from_utf8_lossy(&key).into_owned())
        })
    }

    fn visit_elements(&mut self, open: u8, close: u8, visit: &mut impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.scanner.expect_byte(&[open])?;
        if self.scanner.peek_byte()? == Some(close) {
            return self.scanner.expect_byte(&[close]).map(drop);
        }
        loop {
            visit(self)?;
            if self.scanner.expect_byte(&[b',', close])? == close {
                return Ok(());
            }
        }
    }

    fn read_scalar(&mut self) -> Result<OwnedScalar> {
        let span = self.scanner.scan_value()?;
        record_decoder::parse_scalar(self.scanner.get_text(span)).map_err(|error| self.scanner.build_error(error.0))
    }

    fn visit_object(&mut self, path_key: &str, rest: &[&str], depth: usize) -> Result<()> {
        let parent_depth = self.collector.get_depth();
        self.collector.open_parent(self.scanner.get_offset());
        let (mut has_path_key, mut keys) = (false, Vec::new());
        self.visit_fields(|walker, key| {
            if key == path_key {
                has_path_key = true;
                return walker.visit_path(rest, depth + 1);
            }
            if keys.len() < 20 {
                keys.push(key.chars().take(MAX_LISTED_KEY_CHARS).collect());
            }
            if matches!(walker.scanner.peek_byte()?, Some(b'{' | b'[')) {
                if walker.skipped_keys.len() < MAX_SKIPPED_KEYS && !walker.skipped_keys.contains(&key) {
                    walker.skipped_keys.push(key);
                }
                return walker.scanner.skip_nested();
            }
            let scalar = walker.read_scalar()?;
            walker.collector.add_field(
                SourceField { occurrence: parent_depth, ..SourceField::new(FieldOrigin::Parent, key) },
                scalar,
            )
        })?;
        self.match_count += u64::from(has_path_key && rest.is_empty());
        self.missing_count += u64::from(!has_path_key);
        if !has_path_key && self.available_keys.is_empty() {
            self.available_keys = keys;
        }
        self.collector.close_parent()
    }

    /// Reads an object whose keys fill `columns[0]`. Each value is a record, or a nested map if more `columns` remain.
    fn visit_entries(&mut self, columns: &[String]) -> Result<()> {
        let Some((column, rest)) = columns.split_first() else { return self.read_record() };
        self.visit_fields(|walker, key| {
            let field = (SourceField::new(FieldOrigin::Record, column), OwnedScalar::String(key.into_bytes()));
            walker.collector.open_known_parent(vec![field]);
            walker.visit_entries(rest)?;
            walker.collector.close_parent()
        })
    }

    /// Reads the first object. If it is the entire document, checks whether it wraps multiple rows.
    fn read_first_object(&mut self) -> Result<()> {
        let (line, span) = (self.scanner.get_line(), self.scanner.scan_value()?);
        let structure_check = structure_checks::check_single_object(
            self.scanner.get_text(span.clone()),
            &self.collector.builder.known_names,
        );
        if self.scanner.peek_bytes(FIRST_LINE_BYTES)?.trim_ascii().is_empty() {
            let note = structure_check.map_err(|cause| Error::from_diagnostic(&self.collector.file.name, cause))?;
            note.into_iter().for_each(|note| self.collector.builder.add_note(self.collector.file, note));
        }
        self.add_record(span, line)
    }

    fn read_record(&mut self) -> Result<()> {
        self.scanner.peek_byte()?;
        let (line, span) = (self.scanner.get_line(), self.scanner.scan_value()?);
        self.add_record(span, line)
    }

    fn add_record(&mut self, span: Range<usize>, line: u64) -> Result<()> {
        if std::mem::take(&mut self.is_first_record) && self.try_read_header(span.clone())? {
            return Ok(());
        }
        self.collector.add_record(self.scanner.get_text(span), line)
    }

    /// Selects the positional layout if the first record is an array. Returns `true` if that array is a header.
    fn try_read_header(&mut self, span: Range<usize>) -> Result<bool> {
        let (RecordLayout::Keyed, record @ [b'[', ..]) =
            (self.collector.get_decoder_mut(), self.scanner.get_text(span))
        else {
            return Ok(false);
        };
        let Ok(items) = serde_json::from_slice::<Vec<serde::de::IgnoredAny>>(record) else { return Ok(false) };
        if items.len() > limits::MAX_COLUMNS {
            // One column over the limit is enough for the batch to refuse the file, and avoids allocating a key per
            // item.
            *self.collector.get_decoder_mut() =
                RecordLayout::Positional((0..=limits::MAX_COLUMNS).map(SourceField::from_position).collect());
            return Ok(false);
        }
        let (mut keys, is_header) =
            match (&self.collector.builder.options.grid.header, serde_json::from_slice::<Vec<String>>(record)) {
                (Some(Header::Names(names)), _) => (build_header_keys(names), false),
                (Some(Header::Present(true)), Ok(names)) => (build_header_keys(&names), true),
                (None, Ok(names)) if !names.is_empty() => {
                    let following = self.scanner.peek_bytes(FIRST_LINE_BYTES)?;
                    structure_checks::check_header_array(&names, following, &self.collector.builder.known_names)
                        .map_err(|cause| Error::from_diagnostic(&self.collector.file.name, cause))?;
                    (build_header_keys(&names), true)
                }
                _ => ((0..items.len()).map(SourceField::from_position).collect(), false),
            };
        self.collector.builder.unify_header_names(&mut keys);
        *self.collector.get_decoder_mut() = RecordLayout::Positional(keys.into());
        Ok(is_header)
    }

    fn finish_file(self, path: &[&str]) -> Result<()> {
        let (path, keys) = (path.join("."), self.available_keys.join(", "));
        match (self.match_count, self.missing_count) {
            (_, 0) => {}
            (0, _) => {
                let cause = format!("the `records` path `{path}` matches nothing; the available keys are {keys}");
                return Err(Error::from_diagnostic(&self.collector.file.name, cause));
            }
            (_, missing_count) => self.collector.builder.add_note(
                self.collector.file,
                format_args!("{missing_count} object(s) have no `{path}`, and produced no rows"),
            ),
        }
        if !self.skipped_keys.is_empty() {
            let keys = self.skipped_keys.join("`, `");
            let note = format!("the nested values beside `{path}` are not loaded: `{keys}`");
            self.collector.builder.add_note(self.collector.file, note);
        }
        self.collector.finish_file()
    }
}
