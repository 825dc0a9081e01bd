//! Routes each cell of a transformed field to the columns that it populates.

use snowchute_model::{Error, FieldOrigin, Options, Protection, Result, SourceField};

use super::aliases::AliasedColumn;
use super::element_extraction::ElementExtractor;
use super::elements::Elements;
use super::field_tree::{FieldTree, NodeIndex};
use super::nested_protection::{NestedProtector, get_nested_json};
use super::path_rules::iter_aliased_columns;
use super::value_transform::{self, ValueTransform};
use crate::limits;
use crate::schema::PathEvidence;
use crate::value::Cell;
use crate::value::json::{CellParser, InvalidJson, JsonCursor, NodeId, parse_key};

/// An object whose fields are all flattened has no column, so the limit on columns does not bound the nodes.
const MAX_NODES: usize = 4 * limits::MAX_COLUMNS;

/// Receives the transformed cells.
pub trait ColumnSink {
    fn add_column(&mut self, source_field: &SourceField) -> Result<usize>;
    fn push_column_cell(&mut self, column_index: usize, row: u32, cell: Cell);
    fn reject_field(&mut self, source_field: &SourceField, row: u32, reason: String);
    /// Returns whether the strings in nested values may be of any type, as in XML.
    fn has_untyped_json(&self) -> bool;
}

pub struct Transformer<'a> {
    options: &'a Options,
    tree: FieldTree<'a>,
    /// Indexed like the protected fields of `options`.
    transforms: Vec<Option<ValueTransform>>,
    aliased_columns: Vec<AliasedColumn<'a>>,
    /// Indexed like the children of `options`.
    children: Vec<Elements>,
    parser: CellParser,
    buffer: Vec<u8>,
    /// The error that ends the load. It is returned when the chunk ends, because pushing a cell cannot fail.
    error: Option<Error>,
}

impl<'a> Transformer<'a> {
    /// Returns `None` if `options` affects no field. Fails if it lacks a secret.
    pub fn new(options: &'a Options) -> Result<Option<Self>> {
        let Some(tree) = FieldTree::new(options) else { return Ok(None) };
        let transforms = options.transforms.protected_fields.iter().map(|field| match &field.protection {
            Protection::Exclude | Protection::ChildTable { .. } => Ok(None),
            Protection::Transform { transform, .. } => ValueTransform::new(transform, options).map(Some),
        });
        Ok(Some(Self {
            options,
            tree,
            transforms: transforms.collect::<Result<_>>()?,
            aliased_columns: iter_aliased_columns(options).map(AliasedColumn::new).collect(),
            children: options.children.iter().map(|_| Elements::default()).collect(),
            parser: CellParser::default(),
            buffer: Vec::new(),
            error: None,
        }))
    }

    /// Returns the node of a reader's field, and adds its columns. Returns `None` if no option affects the field.
    pub fn resolve_field(&mut self, field: &SourceField, sink: &mut impl ColumnSink) -> Result<Option<NodeIndex>> {
        let node_index = if field.origin == FieldOrigin::Capture { None } else { self.tree.resolve_field(field) };
        node_index.map(|node_index| self.add_columns(node_index, sink).map(|()| node_index)).transpose()
    }

    pub fn get_source_field(&self, node_index: NodeIndex) -> &SourceField {
        &self.tree.nodes[node_index.0].source_field
    }

    pub fn push_cell(&mut self, node_index: NodeIndex, row: u32, cell: Cell, sink: &mut impl ColumnSink) {
        let result = self.extract_elements(node_index, row, cell, sink.has_untyped_json());
        if let Err(InvalidJson(reason)) = result.and_then(|()| self.route_cell(node_index, row, cell, sink)) {
            sink.reject_field(self.get_source_field(node_index), row, reason);
        }
    }

    /// Pushes the cells of the aliased columns, and returns what the batch so far shows about each protected path.
    pub fn finish_chunk(&mut self, sink: &mut impl ColumnSink) -> Result<&[PathEvidence]> {
        self.error.take().map_or(Ok(()), Err)?;
        for column in &mut self.aliased_columns {
            let (Some(column_index), field) = (column.column_index, column.source_field.clone()) else { continue };
            column.drain_rows(|row, cell| match cell {
                Some(cell) => sink.push_column_cell(column_index, row, cell),
                None => sink.reject_field(&field, row, "two fields match the same name in `from`".to_owned()),
            });
        }
        Ok(&self.tree.path_evidence)
    }

    /// Removes and returns the elements that have been extracted for each child table.
    pub fn take_elements(&mut self) -> Vec<Elements> {
        std::mem::take(&mut self.children)
    }

    fn extract_elements(
        &mut self,
        index: NodeIndex,
        row: u32,
        cell: Cell,
        is_untyped: bool,
    ) -> Result<(), InvalidJson> {
        let Self { tree, children, .. } = self;
        if !tree.nodes[index.0].leads_to_child() {
            return Ok(());
        }
        ElementExtractor { tree, children, row, is_untyped, enclosing_indices: Vec::new() }.extract_cell(index, cell)
    }

    fn add_columns(&mut self, node_index: NodeIndex, sink: &mut impl ColumnSink) -> Result<()> {
        if self.tree.nodes.len() > MAX_NODES {
            let message = format!("there are more than {MAX_NODES} nested fields; lower `flatten`");
            return Err(Error::Invalid(message.into()));
        }
        let node = &mut self.tree.nodes[node_index.0];
        if node.is_column && node.column_index.is_none() {
            node.column_index = Some(sink.add_column(&node.source_field)?);
        }
        for &(column, _) in &node.aliases {
            let column = &mut self.aliased_columns[column];
            if column.column_index.is_none() {
                column.column_index = Some(sink.add_column(&column.source_field)?);
            }
        }
        Ok(())
    }

    fn route_cell(
        &mut self,
        node_index: NodeIndex,
        row: u32,
        cell: Cell,
        sink: &mut impl ColumnSink,
    ) -> Result<(), InvalidJson> {
        let node = &self.tree.nodes[node_index.0];
        let is_flattened =
            node.flattened_levels > 0 && matches!(cell, Cell::Json([b'{', ..]) | Cell::InexactJson([b'{', ..]));
        let is_loaded = !is_flattened && !node.is_excluded && (node.is_column || !node.aliases.is_empty());
        let is_protected = node.transform_index.is_some() || node.has_nested_protections;
        if (is_flattened || (node.has_nested_extractions && node.transform_index.is_none()))
            && let Some(object @ [b'{', ..]) = get_nested_json(cell)
        {
            self.route_fields(node_index, row, object, sink)?;
        }
        match (is_loaded, is_protected) {
            (false, _) => {}
            (true, false) => self.load_cell(node_index, row, cell, sink),
            (true, true) => {
                let mut buffer = std::mem::take(&mut self.buffer);
                buffer.clear();
                let cell = self.protect_cell(node_index, cell, &mut buffer)?;
                self.load_cell(node_index, row, cell, sink);
                self.buffer = buffer;
            }
        }
        Ok(())
    }

    fn route_fields(
        &mut self,
        node_index: NodeIndex,
        row: u32,
        object: &[u8],
        sink: &mut impl ColumnSink,
    ) -> Result<(), InvalidJson> {
        let (mut json, mut is_first) = (JsonCursor::new(object, Vec::new()), true);
        while self.error.is_none()
            && let Some(key) = parse_key::<true>(&mut json.jiter, std::mem::take(&mut is_first))?
        {
            let child_index = self.tree.resolve_child(node_index, key);
            if let Err(error) = self.add_columns(child_index, sink) {
                self.error = Some(error);
            }
            let peek = json.jiter.peek()?;
            let cell = match self.parser.parse_cell::<true>(&mut json, peek, NodeId::UNCACHED)? {
                Cell::String(text) if sink.has_untyped_json() => Cell::Untyped(text),
                cell => cell,
            };
            self.route_cell(child_index, row, cell, sink)?;
        }
        Ok(())
    }

    fn protect_cell<'c>(
        &mut self,
        node_index: NodeIndex,
        cell: Cell<'c>,
        buffer: &'c mut Vec<u8>,
    ) -> Result<Cell<'c>, InvalidJson> {
        let Self { options, tree, transforms, parser, .. } = self;
        if let Some(transform) = tree.nodes[node_index.0].transform_index.and_then(|index| transforms[index].as_ref()) {
            return Ok(transform.transform_cell(cell, &options.values, buffer));
        }
        let mut protector = NestedProtector { tree, transforms, value_options: &options.values, parser };
        protector.protect_cell(node_index, cell, 0, buffer)
    }

    fn load_cell(&mut self, node_index: NodeIndex, row: u32, cell: Cell, sink: &mut impl ColumnSink) {
        let node = &self.tree.nodes[node_index.0];
        if let Some(column_index) = node.column_index {
            sink.push_column_cell(column_index, row, cell);
        }
        for &(column, rank) in &node.aliases {
            // An empty string is a value in a format that also has nulls.
            let is_null = !matches!(cell, Cell::String([]) | Cell::Text([]))
                && value_transform::is_null(cell, &self.options.values);
            let is_parent = node.source_field.origin == FieldOrigin::Parent;
            self.aliased_columns[column].add_candidate(row, rank, is_parent, if is_null { Cell::Null } else { cell });
        }
    }
}
