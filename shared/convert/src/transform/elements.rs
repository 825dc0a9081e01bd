//! The elements that the records of one batch have for one child table.

use std::ops::Range;
use std::sync::Arc;

use crate::limits::MAX_CHILD_ROWS;
use crate::value::json::InvalidJson;

/// The name of an enclosing array's index column, and the index of the element that contains the inner array.
pub type EnclosingIndex = (Arc<str>, u32);

/// One array of one row.
pub struct ElementArray {
    pub row: u32,
    /// Whether its strings may be of any type, as in XML.
    pub is_untyped: bool,
    pub enclosing_indices: Vec<EnclosingIndex>,
    /// Its indices in [`Elements::ends`].
    elements: Range<usize>,
}

impl ElementArray {
    pub fn count_elements(&self) -> usize {
        self.elements.len()
    }
}

#[derive(Default)]
pub struct Elements {
    pub arrays: Vec<ElementArray>,
    /// The JSON of all elements.
    text: Vec<u8>,
    /// The offset in `text` at which each element ends.
    ends: Vec<u32>,
    /// The index in `ends` of the first element of the last array's row.
    row_start: usize,
}

impl Elements {
    /// Starts an array, to which [`Self::push_element`] then adds. Fails if `row` already has this array.
    pub fn start_array(&mut self, row: u32, is_untyped: bool, indices: &[EnclosingIndex]) -> Result<(), InvalidJson> {
        let start = self.ends.len();
        match self.arrays.last().filter(|last| last.row == row) {
            Some(last) if last.enclosing_indices == indices => {
                return Err(InvalidJson("the record has two values at the path of a child table".to_owned()));
            }
            Some(_) => {}
            None => self.row_start = start,
        }
        self.arrays.push(ElementArray { row, is_untyped, enclosing_indices: indices.to_vec(), elements: start..start });
        Ok(())
    }

    /// Fails if the row would have more than [`MAX_CHILD_ROWS`] elements.
    pub fn push_element(&mut self, json: &[u8]) -> Result<(), InvalidJson> {
        if self.ends.len() - self.row_start == MAX_CHILD_ROWS {
            return Err(InvalidJson(format!(
                "it has more than the limit of {MAX_CHILD_ROWS} rows for one child table"
            )));
        }
        self.text.extend_from_slice(json);
        self.ends.push(self.text.len() as u32);
        if let Some(array) = self.arrays.last_mut() {
            array.elements.end += 1;
        }
        Ok(())
    }

    /// Iterates over the JSON of each element of `array`.
    pub fn iter_elements(&self, array: &ElementArray) -> impl Iterator<Item = &[u8]> {
        let get_start = |index: usize| index.checked_sub(1).map_or(0, |previous| self.ends[previous] as usize);
        array.elements.clone().map(move |index| &self.text[get_start(index)..self.ends[index] as usize])
    }
}
