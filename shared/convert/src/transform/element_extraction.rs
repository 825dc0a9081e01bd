//! Finds the arrays of the child tables in a cell. It matches paths with the same [`FieldTree`] that removes those
//! arrays from the parent, so every removed value reaches a child.

use std::sync::Arc;

use jiter::{Jiter, Peek};
use snowchute_model::column_names::{self, normalize_name};

use super::elements::{Elements, EnclosingIndex};
use super::field_tree::{FieldTree, NodeIndex};
use super::nested_protection::get_nested_json;
use crate::value::Cell;
use crate::value::json::{InvalidJson, parse_key};

/// Extracts the elements of one cell of one row.
pub struct ElementExtractor<'r, 'a> {
    pub tree: &'r mut FieldTree<'a>,
    /// Indexed like the children of the options.
    pub children: &'r mut [Elements],
    pub row: u32,
    pub is_untyped: bool,
    pub enclosing_indices: Vec<EnclosingIndex>,
}

impl ElementExtractor<'_, '_> {
    /// Extracts from `cell`, the value of the field at `node_index`.
    pub fn extract_cell(&mut self, node_index: NodeIndex, cell: Cell) -> Result<(), InvalidJson> {
        if let Some(json) = get_nested_json(cell) {
            return self.visit_field(node_index, json);
        }
        self.is_untyped |= matches!(cell, Cell::Untyped(_));
        let mut json = Vec::new();
        cell.write_json(&mut json);
        self.visit_field(node_index, &json)
    }

    /// `json` is the value of the field. A value that is neither an array nor null is an array of one element.
    fn visit_field(&mut self, node_index: NodeIndex, json: &[u8]) -> Result<(), InvalidJson> {
        if let Some(embedded) = parse_embedded_json(json)? {
            return self.visit_field(node_index, &embedded);
        }
        if json == b"null" {
            return Ok(());
        }
        let node = &self.tree.nodes[node_index.0];
        if let Some(elements) = node.child_index.map(|index| &mut self.children[index]) {
            elements.start_array(self.row, self.is_untyped, &self.enclosing_indices)?;
            for_each_element(json, |_, element| elements.push_element(element))?;
        }
        if !node.has_nested_children {
            return Ok(());
        }
        let has_index = node.child_index.is_some() || json.starts_with(b"[");
        let index_name = has_index.then(|| format_index_name(&node.source_field.text));
        let depth = self.enclosing_indices.len();
        for_each_element(json, |index, element| {
            self.enclosing_indices.extend(index_name.clone().map(|name| (name, index)));
            self.visit_element(node_index, element)?;
            self.enclosing_indices.truncate(depth);
            Ok(())
        })
    }

    /// Visits the fields of `json`, an element of the field at `node_index`, that lead to a child table.
    fn visit_element(&mut self, node_index: NodeIndex, json: &[u8]) -> Result<(), InvalidJson> {
        if let Some(embedded) = parse_embedded_json(json)? {
            return self.visit_element(node_index, &embedded);
        }
        if json.starts_with(b"[") {
            return for_each_element(json, |_, element| self.visit_element(node_index, element));
        }
        let (mut jiter, mut is_first) = (Jiter::new(json), true);
        while json.starts_with(b"{")
            && let Some(key) = parse_key::<true>(&mut jiter, std::mem::take(&mut is_first))?
        {
            let field_index = self.tree.resolve_child(node_index, key);
            let peek = jiter.peek()?;
            let value = skip_value(&mut jiter, peek, json)?;
            if self.tree.nodes[field_index.0].leads_to_child() {
                self.visit_field(field_index, value)?;
            }
        }
        Ok(())
    }
}

fn format_index_name(path: &str) -> Arc<str> {
    format!("_{}{}", normalize_name(path).trim_matches('_'), column_names::INDEX).into()
}

/// Returns the content of `json` if it is a string that consists of a JSON object or array.
fn parse_embedded_json(json: &[u8]) -> Result<Option<Vec<u8>>, InvalidJson> {
    match json.starts_with(b"\"") {
        true => Ok(get_nested_json(Cell::String(Jiter::new(json).next_str()?.as_bytes())).map(<[u8]>::to_vec)),
        false => Ok(None),
    }
}

/// Calls `visit` with the index and the text of each element of `json`, or with `json` itself if it is not an array.
fn for_each_element(
    json: &[u8],
    mut visit: impl FnMut(u32, &[u8]) -> Result<(), InvalidJson>,
) -> Result<(), InvalidJson> {
    if !json.starts_with(b"[") {
        return visit(0, json);
    }
    let mut jiter = Jiter::new(json);
    let (mut next, mut index) = (jiter.next_array()?, 0);
    while let Some(peek) = next {
        visit(index, skip_value(&mut jiter, peek, json)?)?;
        (next, index) = (jiter.array_step()?, index + 1);
    }
    Ok(())
}

/// Consumes the value that starts with `peek`, and returns its text. `json` is the input of `jiter`.
fn skip_value<'j>(jiter: &mut Jiter, peek: Peek, json: &'j [u8]) -> Result<&'j [u8], InvalidJson> {
    let start = jiter.current_index();
    jiter.known_skip(peek)?;
    Ok(&json[start..jiter.current_index()])
}
