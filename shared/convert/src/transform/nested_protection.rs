//! Removes and replaces the protected fields inside a value that is loaded as a whole.

use jiter::Peek;
use snowchute_model::ValueOptions;
use snowchute_model::column_names::fold_name;

use super::field_tree::{FieldTree, NodeIndex};
use super::value_transform::ValueTransform;
use crate::limits;
use crate::value::Cell;
use crate::value::json::{CellParser, InvalidJson, JsonCursor, NodeId, format_depth_error, parse_key, validate_json};

pub struct NestedProtector<'r, 'a> {
    pub tree: &'r mut FieldTree<'a>,
    pub transforms: &'r [Option<ValueTransform>],
    pub value_options: &'r ValueOptions,
    pub parser: &'r mut CellParser,
}

/// Returns the JSON of `cell` if it is an object or an array, or a string that consists of one.
pub fn get_nested_json(cell: Cell<'_>) -> Option<&[u8]> {
    let text = cell.get_text()?.trim_ascii();
    let is_valid = || matches!(cell, Cell::Json(_) | Cell::InexactJson(_)) || validate_json(text).is_ok();
    (matches!(text, [b'{' | b'[', ..]) && is_valid()).then_some(text)
}

impl NestedProtector<'_, '_> {
    /// Returns `cell`, the value of the field at `node_index`, without the cleartext of its protected fields. `buffer`
    /// must be empty. Fails if `cell` is text that cannot be parsed, and that mentions one of those fields.
    pub fn protect_cell<'c>(
        &mut self,
        node_index: NodeIndex,
        cell: Cell<'c>,
        depth: usize,
        buffer: &'c mut Vec<u8>,
    ) -> Result<Cell<'c>, InvalidJson> {
        let Some(text) = get_nested_json(cell) else { return self.check_unparsed_text(node_index, cell) };
        let mut json = JsonCursor::new(text, Vec::new());
        let peek = json.jiter.peek()?;
        self.write_value(node_index, &mut json, peek, depth, buffer)?;
        match cell {
            Cell::InexactJson(_) => validate_json(buffer).map_err(InvalidJson),
            _ => Ok(cell.with_text(buffer)),
        }
    }

    fn check_unparsed_text<'c>(&self, node_index: NodeIndex, cell: Cell<'c>) -> Result<Cell<'c>, InvalidJson> {
        let Some(text) = cell.get_text().filter(|text| memchr::memchr2(b'{', b'<', text).is_some()) else {
            return Ok(cell);
        };
        let text = fold_name(&String::from_utf8_lossy(text));
        let mut rules = self.tree.nodes[node_index.0].nested_rules.iter().filter(|rule| rule.is_protection());
        match rules.find(|rule| text.contains(&fold_name(rule.get_next_segment()))) {
            Some(rule) => Err(InvalidJson(format!(
                "the value may contain `{}`, but is mixed XML content or invalid JSON, so that field cannot be \
                 excluded or hashed",
                rule.path
            ))),
            None => Ok(cell),
        }
    }

    fn write_value(
        &mut self,
        node_index: NodeIndex,
        json: &mut JsonCursor,
        peek: Peek,
        depth: usize,
        output: &mut Vec<u8>,
    ) -> Result<(), InvalidJson> {
        if depth > limits::MAX_NESTING_DEPTH {
            return Err(InvalidJson(format_depth_error()));
        }
        let node = &self.tree.nodes[node_index.0];
        match (node.transform_index.and_then(|index| self.transforms[index].as_ref()), peek) {
            (Some(transform), _) => {
                let cell = self.parser.parse_cell::<true>(json, peek, NodeId::UNCACHED)?;
                transform.transform_cell(cell, self.value_options, &mut Vec::new()).write_json(output);
            }
            (None, Peek::Object) if node.has_nested_protections => {
                self.write_object(node_index, json, depth, output)?
            }
            (None, Peek::Array) if node.has_nested_protections => self.write_array(node_index, json, depth, output)?,
            (None, Peek::String) if node.has_nested_protections => {
                let cell = Cell::String(json.jiter.known_str()?.as_bytes());
                self.protect_cell(node_index, cell, depth + 1, &mut Vec::new())?.write_json(output);
            }
            (None, _) => self.parser.parse_raw_value(json, peek, NodeId::UNCACHED)?.write_text(output),
        }
        Ok(())
    }

    fn write_object(
        &mut self,
        node_index: NodeIndex,
        json: &mut JsonCursor,
        depth: usize,
        output: &mut Vec<u8>,
    ) -> Result<(), InvalidJson> {
        output.push(b'{');
        let (start, mut is_first) = (output.len(), true);
        while let Some(key) = parse_key::<true>(&mut json.jiter, std::mem::take(&mut is_first))? {
            let child_index = self.tree.resolve_child(node_index, key);
            if self.tree.nodes[child_index.0].is_excluded {
                json.jiter.next_skip()?;
                continue;
            }
            output.extend((output.len() > start).then_some(b','));
            Cell::Text(key).write_json(output);
            output.push(b':');
            let peek = json.jiter.peek()?;
            self.write_value(child_index, json, peek, depth + 1, output)?;
        }
        output.push(b'}');
        Ok(())
    }

    fn write_array(
        &mut self,
        node_index: NodeIndex,
        json: &mut JsonCursor,
        depth: usize,
        output: &mut Vec<u8>,
    ) -> Result<(), InvalidJson> {
        output.push(b'[');
        let mut next = json.jiter.known_array()?;
        while let Some(peek) = next {
            self.write_value(node_index, json, peek, depth + 1, output)?;
            next = json.jiter.array_step()?;
            output.extend(next.map(|_| b','));
        }
        output.push(b']');
        Ok(())
    }
}
