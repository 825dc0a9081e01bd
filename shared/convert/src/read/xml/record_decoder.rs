//! Decodes an XML record into cells.

use snowchute_model::{Result, SourceField};

use super::tree::{ElementTree, NodeRef};
use crate::batch::{ColumnIndex, RowGroupBuilder, RowIndex};
use crate::read::records::{ColumnLookup, RAW_COLUMN, RecordDecoder, RecordError, VALUE_COLUMN};
use crate::value::Cell;

/// The [occurrence](SourceField::occurrence) of each kind of field, which distinguishes fields that
/// have the same name.
pub const CHILD: u16 = 0;
pub const ATTRIBUTE: u16 = SourceField::XML_ATTRIBUTE;
const OWN_TEXT: u16 = SourceField::XML_TEXT;

#[derive(Clone, Copy)]
pub enum RecordLayout {
    /// Attributes and children are columns.
    Fields,
    /// The record is loaded as one JSON value.
    Raw,
}

pub struct DecoderState {
    tree: ElementTree,
    /// One lookup for each of `CHILD`, `ATTRIBUTE` and `OWN_TEXT`.
    columns: [ColumnLookup; 3],
    /// The column index and node index of each field of the record.
    fields: Vec<(ColumnIndex, usize)>,
    json: Vec<u8>,
}

impl RecordDecoder for RecordLayout {
    type State = DecoderState;

    fn create_state(&self, rows: &mut RowGroupBuilder) -> Result<DecoderState> {
        rows.has_untyped_json = true;
        let columns = [CHILD, ATTRIBUTE, OWN_TEXT].map(ColumnLookup::with_occurrence);
        Ok(DecoderState { tree: ElementTree::default(), columns, fields: Vec::new(), json: Vec::new() })
    }

    fn decode_record(
        &self,
        state: &mut DecoderState,
        record: &[u8],
        row: RowIndex,
        rows: &mut RowGroupBuilder,
    ) -> Result<(), RecordError> {
        let DecoderState { tree, columns: [children, attributes, own_text], fields, json } = state;
        tree.parse_element(record).map_err(RecordError::InvalidRow)?;
        let root = tree.get_root();
        if let Self::Raw = self {
            json.clear();
            write_json(root, json);
            let column_index = children.resolve_single_column(RAW_COLUMN, rows)?;
            rows.push_cell(column_index, row, Cell::Json(json));
            return Ok(());
        }

        fields.clear();
        children.start_record();
        attributes.start_record();
        for field in root.iter_children() {
            let columns = if field.is_attribute() { &mut *attributes } else { &mut *children };
            fields.push((columns.resolve_next_column(field.get_name().as_bytes(), rows)?, field.index));
        }
        fields.sort_unstable_by_key(|&(column_index, node_index)| (column_index.0, node_index));
        for nodes in fields.chunk_by(|left, right| left.0 == right.0) {
            let (column_index, first) = (nodes[0].0, tree.get_node_ref(nodes[0].1));
            if nodes.len() == 1 && first.is_leaf() {
                rows.push_cell(column_index, row, first.to_text_cell());
            } else {
                json.clear();
                write_siblings(nodes.iter().map(|&(_, node_index)| tree.get_node_ref(node_index)), json);
                rows.push_cell(column_index, row, Cell::Json(json));
            }
        }
        if matches!(root.to_text_cell(), Cell::Untyped(text) if !text.trim_ascii().is_empty()) {
            let column_index = own_text.resolve_single_column(VALUE_COLUMN, rows)?;
            rows.push_cell(column_index, row, root.to_text_cell());
        }
        Ok(())
    }
}

/// Writes same-named sibling `nodes` as a JSON array, or as a single value if there is only one.
fn write_siblings<'a>(nodes: impl ExactSizeIterator<Item = NodeRef<'a>>, output: &mut Vec<u8>) {
    let is_array = nodes.len() > 1;
    for (index, node) in nodes.enumerate() {
        output.extend(is_array.then_some(if index == 0 { b'[' } else { b',' }));
        write_json(node, output);
    }
    output.extend(is_array.then_some(b']'));
}

/// Writes `node` as JSON, with the conventional keys `@name` for an attribute and `#text` for text beside other fields.
fn write_json<'a>(node: NodeRef<'a>, output: &mut Vec<u8>) {
    if node.is_leaf() {
        return node.to_text_cell().write_json(output);
    }
    let mut children: Vec<NodeRef> = node.iter_children().collect();
    let get_sort_key = |child: &NodeRef<'a>| (!child.is_attribute(), child.get_name());
    children.sort_by_key(get_sort_key);
    let groups = children.chunk_by(|left, right| get_sort_key(left) == get_sort_key(right));
    for (index, nodes) in groups.enumerate() {
        output.push(if index == 0 { b'{' } else { b',' });
        let quote_offset = output.len();
        Cell::Text(nodes[0].get_name().as_bytes()).write_json(output);
        if nodes[0].is_attribute() {
            output.insert(quote_offset + 1, b'@');
        }
        output.push(b':');
        write_siblings(nodes.iter().copied(), output);
    }
    if node.to_text_cell() != Cell::Null {
        output.extend(br##","#text":"##);
        node.to_text_cell().write_json(output);
    }
    output.push(b'}');
}
