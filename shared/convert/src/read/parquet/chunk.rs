//! A chunk of decoded Parquet rows, converted to cells column by column.

use std::sync::Arc;

use snowchute_model::{Result, SourceField};

use super::leaf::{LeafColumn, LeafCursor};
use super::schema::{ColumnNode, Levels, NodeKind};
use crate::batch::{RecordChunk, RowGroupBuilder, RowIndex};
use crate::limits;
use crate::read::logical_type::{self, CellError};
use crate::value::Cell;

/// The column keys and schema trees that all chunks of a file share.
pub struct FileSchema {
    pub keys: Vec<SourceField>,
    pub columns: Vec<ColumnNode>,
}

pub struct ParquetChunk {
    pub file_schema: Arc<FileSchema>,
    /// The decoded leaf columns, which several chunks may share.
    pub leaves: Arc<Vec<LeafColumn>>,
    /// The position of the chunk's first row in each leaf.
    pub starts: Vec<LeafCursor>,
    pub row_count: usize,
    /// The number of rows in the file before this chunk.
    pub preceding_count: u64,
    pub memory_bytes: usize,
}

impl RecordChunk for ParquetChunk {
    fn estimate_memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    fn decode_into(&self, rows: &mut RowGroupBuilder) -> Result<()> {
        let column_indices = rows.resolve_columns(&self.file_schema.keys)?;
        let records: Vec<Option<RowIndex>> = (0..self.row_count).map(|_| rows.start_row()).collect();
        let mut assembler = Assembler::new(self);
        for (column_index, column) in
            column_indices.into_iter().zip(&self.file_schema.columns).filter(|_| self.row_count > 0)
        {
            if column.is_flat() {
                let (leaf, mut cursor) = (&self.leaves[column.leaves.start], self.starts[column.leaves.start]);
                for record in &records {
                    let cell = leaf.read_next_cell(&mut cursor, &mut assembler.text);
                    record.inspect(|&row| rows.push_or_reject_cell(column_index, row, cell));
                }
            } else {
                for record in &records {
                    let cell = assembler.assemble_cell(column);
                    record.inspect(|&row| rows.push_or_reject_cell(column_index, row, cell));
                }
            }
        }
        Ok(())
    }

    fn describe_records(&self, record_indices: &[u32]) -> Vec<(u64, String)> {
        let (mut assembler, mut next_index) = (Assembler::new(self), 0);
        let describe_record = |&record: &u32| {
            for (leaf, cursor) in self.leaves.iter().zip(&mut assembler.cursors) {
                leaf.skip_rows(cursor, (record - next_index) as usize);
            }
            next_index = record + 1;
            let text = logical_type::format_row_json(&self.file_schema.keys, |index, output| {
                logical_type::write_item(assembler.assemble_cell(&self.file_schema.columns[index]), &mut None, output);
            });
            (self.preceding_count + u64::from(next_index), text)
        };
        record_indices.iter().map(describe_record).collect()
    }
}

/// Reassembles nested values from their leaf columns.
struct Assembler<'a> {
    leaves: &'a [LeafColumn],
    cursors: Vec<LeafCursor>,
    json: Vec<u8>,
    text: Vec<u8>,
    /// The first error among the items of the current value.
    first_error: Option<CellError>,
}

impl<'a> Assembler<'a> {
    fn new(chunk: &'a ParquetChunk) -> Self {
        Self {
            leaves: &chunk.leaves,
            cursors: chunk.starts.clone(),
            json: Vec::new(),
            text: Vec::new(),
            first_error: None,
        }
    }

    /// Returns the value of `column` in the next row.
    fn assemble_cell(&mut self, column: &ColumnNode) -> Result<Cell<'_>, CellError> {
        self.json.clear();
        self.write_node(column);
        match self.first_error.take() {
            Some(reason) => Err(reason),
            None if self.json == b"null" => Ok(Cell::Null),
            None => logical_type::validate_nested_value(&self.json),
        }
    }

    fn write_node(&mut self, node: &ColumnNode) {
        let first_leaf = node.leaves.start;
        match &node.kind {
            NodeKind::Leaf => {
                let cell = self.leaves[first_leaf].read_next_cell(&mut self.cursors[first_leaf], &mut self.text);
                logical_type::write_item(cell, &mut self.first_error, &mut self.json);
            }
            NodeKind::Optional(definition, _) if self.skip_if_absent(node, *definition) => self.json.extend(b"null"),
            NodeKind::Optional(_, inner) => self.write_node(inner),
            NodeKind::List(levels, item) => {
                self.write_items(node, *levels, *b"[]", |assembler| assembler.write_node(item))
            }
            NodeKind::Map(levels, entry) => self.write_items(node, *levels, *b"{}", |assembler| {
                let start = assembler.json.len();
                assembler.write_node(&entry[0]);
                // JSON keys must be strings.
                if assembler.json.get(start) != Some(&b'"') {
                    // Escaping can double a key's length, and maps can be nested as keys, so bound the length first.
                    assembler.json.truncate(limits::MAX_RECORD_BYTES + 1);
                    let key = assembler.json.split_off(start.min(assembler.json.len()));
                    Cell::Text(&key).write_json(&mut assembler.json);
                }
                assembler.json.push(b':');
                assembler.write_node(&entry[1]);
            }),
            NodeKind::Struct(fields) => {
                self.json.push(b'{');
                for (index, (name, field)) in fields.iter().enumerate() {
                    logical_type::write_key(name.as_bytes(), index == 0, &mut self.json);
                    self.write_node(field);
                }
                self.json.push(b'}');
            }
        }
    }

    /// Returns `true` and skips one level in each leaf of `node` if the value is null or an empty list.
    fn skip_if_absent(&mut self, node: &ColumnNode, definition: i16) -> bool {
        let is_absent = node
            .leaves
            .clone()
            .take(1)
            .all(|leaf_index| self.leaves[leaf_index].get_definition_level(self.cursors[leaf_index]) < definition);
        for leaf_index in node.leaves.clone().filter(|_| is_absent) {
            self.leaves[leaf_index].advance_cursor(&mut self.cursors[leaf_index]);
        }
        is_absent
    }

    fn write_items(
        &mut self,
        node: &ColumnNode,
        levels: Levels,
        [open, close]: [u8; 2],
        write_item: impl Fn(&mut Self),
    ) {
        let first_leaf = node.leaves.start;
        self.json.push(open);
        if !self.skip_if_absent(node, levels.definition) {
            write_item(self);
            while self.leaves[first_leaf].get_repetition_level(self.cursors[first_leaf]) >= levels.repetition {
                // A value over the limit is invalid, so its remaining items are consumed and discarded.
                self.json.truncate(limits::MAX_RECORD_BYTES + 1);
                self.json.push(b',');
                write_item(self);
            }
        }
        self.json.push(close);
    }
}
