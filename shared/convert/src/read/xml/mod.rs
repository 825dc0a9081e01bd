//! Reads XML. Records are located by the `records` option, or detected if the document structure is unambiguous.

mod record_decoder;
mod record_path;
mod tag_reader;
mod tree;

use std::collections::BTreeSet;
use std::sync::Arc;

use encoding_rs::Encoding;
use foldhash::HashMap;
use quick_xml::Reader;
use quick_xml::events::Event;
use snowchute_model::{Diagnostic, Error, FieldOrigin, Result, SourceField};

use super::batch_builder::BatchBuilder;
use super::parent_fields::OwnedScalar;
use super::records::RecordCollector;
use super::text_buffer::TextBuffer;
use crate::batch::{InputFile, build_column_limit_error};
use crate::limits;
use record_decoder::{ATTRIBUTE, CHILD, RecordLayout};
use record_path::{StructureSample, matches_path_segment};
use tag_reader::{TagKind, TagReader};
use tree::ElementTree;

/// The maximum number of element names in the note on skipped elements.
const MAX_LISTED_NAMES: usize = 10;

/// Returns the encoding that the XML declaration at the start of `prefix` specifies.
pub fn parse_declared_encoding(prefix: &[u8]) -> Option<&'static Encoding> {
    let Ok(Event::Decl(declaration)) = Reader::from_reader(prefix.trim_ascii_start()).read_event() else { return None };
    // A declaration that is readable as ASCII is not UTF-16, regardless of the encoding that it names.
    Encoding::for_label(declaration.encoding()?.ok()?.as_bytes()).map(Encoding::output_encoding)
}

/// Returns the name of the root element, or an empty string if `prefix` ends before it.
pub fn find_root_name(prefix: &[u8]) -> String {
    StructureSample::new(prefix).get_root_path().concat()
}

pub fn read_xml(file: &Arc<InputFile>, text: &mut TextBuffer, builder: &mut BatchBuilder) -> Result<()> {
    let options = builder.options;
    text.fill_to(record_path::SAMPLE_BYTES)?;
    let prefix = text.bytes.clone();
    let sample = StructureSample::new(&prefix);
    let path = match &options.records {
        Some(records) => sample.resolve_record_path(records),
        None if options.raw => sample.get_root_path(),
        None => sample
            .detect_record_path()
            .ok_or_else(|| Error::from_diagnostic(&file.name, sample.suggest_record_paths()))?,
    };
    let mut walker = DocumentWalker {
        tags: TagReader::new(text),
        collector: RecordCollector::new(
            file,
            builder,
            if options.raw { RecordLayout::Raw } else { RecordLayout::Fields },
        ),
        tree: ElementTree::default(),
        has_records: false,
        has_found_container: false,
        has_unmatched_children: false,
        skipped_names: BTreeSet::new(),
    };
    walker.visit_children(&path)?;

    // A single-segment path matches any root, even that of an error response, so it implies an empty list only if the
    // root has no text.
    let has_container_path =
        options.records.as_ref().is_some_and(|records| records.trim_matches('/').contains(['.', '/']));
    let is_empty_list =
        walker.has_found_container && !walker.has_unmatched_children && (has_container_path || !sample.has_text());
    let cause = match &options.records {
        Some(records) if !walker.has_records && !is_empty_list => {
            let Diagnostic { message, hints, .. } = sample.suggest_record_paths();
            Diagnostic::new(format!("the `records` path `{records}` matches nothing; {message}"), hints)
        }
        None if !walker.skipped_names.is_empty() => sample.suggest_record_paths(),
        _ => return walker.finish_file(),
    };
    Err(Error::from_diagnostic(&file.name, cause))
}

struct DocumentWalker<'w, 't, 'a, 'f> {
    tags: TagReader<'t, 'a>,
    collector: RecordCollector<'w, 'f, RecordLayout>,
    tree: ElementTree,
    has_records: bool,
    /// Whether the element that should contain the records was found.
    has_found_container: bool,
    /// Whether that element has non-matching children that could be records.
    has_unmatched_children: bool,
    /// The names of nested or repeated elements outside the path, which cannot be parent fields.
    skipped_names: BTreeSet<String>,
}

impl DocumentWalker<'_, '_, '_, '_> {
    /// Visits the remaining children of the open element or document. `path` is relative to that element.
    fn visit_children(&mut self, path: &[String]) -> Result<()> {
        let Some((segment, rest)) = path.split_first() else { return Ok(()) };
        self.has_found_container |= rest.is_empty();
        let mut name_counts: HashMap<String, u32> = HashMap::default();
        while let Some(tag) = self.tags.read_next_child()? {
            if !matches_path_segment(self.tags.get_name(), segment) {
                let is_field = self.read_sibling(tag, &mut name_counts)?;
                self.has_unmatched_children |= rest.is_empty() && !is_field;
            } else if rest.is_empty() {
                self.has_records = true;
                let line = self.tags.get_line();
                self.collector.add_record(self.tags.read_element(tag)?, line)?;
            } else {
                self.open_parent()?;
                self.has_found_container |= tag == TagKind::Empty && rest.len() == 1;
                if tag == TagKind::Start {
                    self.visit_children(rest)?;
                }
                self.collector.close_parent()?;
            }
        }
        Ok(())
    }

    fn build_parent_key(&self, name: &str, field_kind: u16) -> SourceField {
        SourceField {
            occurrence: self.collector.get_depth().saturating_sub(1) * 2 + field_kind,
            ..SourceField::new(FieldOrigin::Parent, name)
        }
    }

    fn open_parent(&mut self) -> Result<()> {
        self.collector.open_parent(self.tags.get_offset());
        self.tree.parse_element(self.tags.get_text()).map_err(|cause| self.tags.build_error(cause))?;
        for attribute in self.tree.get_root().iter_children() {
            self.collector.add_field(
                self.build_parent_key(attribute.get_name(), ATTRIBUTE),
                OwnedScalar::from_cell(attribute.to_text_cell()),
            )?;
        }
        Ok(())
    }

    /// Reads an element that is outside the path. Returns `true` if it is a scalar field of its parent.
    fn read_sibling(&mut self, tag: TagKind, name_counts: &mut HashMap<String, u32>) -> Result<bool> {
        let name = self.tags.get_name().to_owned();
        let key = self.build_parent_key(&name, CHILD);
        let mut scalar = None;
        if self.tags.read_if_leaf(tag)? {
            self.tree.parse_element(self.tags.get_text()).map_err(|cause| self.tags.build_error(cause))?;
            scalar =
                self.tree.get_root().is_leaf().then(|| OwnedScalar::from_cell(self.tree.get_root().to_text_cell()));
        }
        if let Some(scalar) = scalar {
            if name_counts.len() > limits::MAX_COLUMNS {
                return Err(Error::from_diagnostic(&self.collector.file.name, build_column_limit_error()));
            }
            match name_counts.entry(name.clone()).and_modify(|count| *count = count.saturating_add(1)).or_insert(1) {
                1 => return self.collector.add_field(key, scalar).map(|()| true),
                2 => self.collector.remove_field(&key),
                _ => {}
            }
        }
        if self.skipped_names.len() < MAX_LISTED_NAMES {
            self.skipped_names.insert(name);
        }
        Ok(false)
    }

    fn finish_file(self) -> Result<()> {
        if !self.skipped_names.is_empty() {
            let names = Vec::from_iter(self.skipped_names).join(", ");
            let note = format_args!("skipped nested or repeated elements outside `records`: {names}");
            self.collector.builder.add_note(self.collector.file, note);
        }
        self.collector.finish_file()
    }
}
