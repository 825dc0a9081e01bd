//! Selects, for each row, the first field of a `from` list that has a value.
//!
//! Some readers push their cells column by column, so the candidates are buffered until the chunk ends.

use std::ops::Range;

use snowchute_model::{DeclaredColumn, FieldOrigin, SourceField};

use crate::value::Cell;

struct Candidate {
    row: u32,
    /// The index of the field in `from`.
    rank: usize,
    /// A parent's field yields to the record's own field of the same name.
    is_parent: bool,
    /// The cell without its text, which is at `text_range` of [`AliasedColumn::text`].
    cell: Cell<'static>,
    text_range: Range<usize>,
}

pub struct AliasedColumn<'a> {
    paths: &'a [String],
    pub source_field: SourceField,
    /// The index of the column, once one of its fields has occurred.
    pub column_index: Option<usize>,
    candidates: Vec<Candidate>,
    text: Vec<u8>,
}

impl<'a> AliasedColumn<'a> {
    pub fn new(column: &'a DeclaredColumn) -> Self {
        let source_field = SourceField::new(FieldOrigin::Alias, &column.name);
        Self { paths: &column.from, source_field, column_index: None, candidates: Vec::new(), text: Vec::new() }
    }

    pub fn add_candidate(&mut self, row: u32, rank: usize, is_parent: bool, cell: Cell) {
        let start = self.text.len();
        self.text.extend_from_slice(cell.get_text().unwrap_or_default());
        let text_range = start..self.text.len();
        self.candidates.push(Candidate { row, rank, is_parent, cell: cell.with_text(&[]), text_range });
    }

    /// Passes each buffered row to `push` with its cell, or with `None` if two of its fields match the same path.
    pub fn drain_rows(&mut self, mut push: impl FnMut(u32, Option<Cell>)) {
        self.candidates.sort_by_key(|candidate| (candidate.row, candidate.rank, candidate.is_parent));
        for candidates in self.candidates.chunk_by(|left, right| left.row == right.row) {
            push(candidates[0].row, self.select_cell(candidates));
        }
        self.candidates.clear();
        self.text.clear();
    }

    fn select_cell(&self, candidates: &[Candidate]) -> Option<Cell<'_>> {
        let has_value = |&index: &usize| {
            let is_newer_image = |earlier: &Candidate| self.are_images(earlier.rank, candidates[index].rank);
            candidates[index].cell != Cell::Null && !candidates[..index].iter().any(is_newer_image)
        };
        let Some(index) = (0..candidates.len()).find(has_value) else { return Some(Cell::Null) };
        let selected = &candidates[index];
        let is_duplicate = |other: &Candidate| {
            (other.rank, other.is_parent) == (selected.rank, selected.is_parent) && other.cell != Cell::Null
        };
        (!candidates[index + 1..].iter().any(is_duplicate))
            .then(|| selected.cell.with_text(&self.text[selected.text_range.clone()]))
    }

    /// Returns whether two paths are one field of different objects, like `after.name` and `before.name`. A null in the
    /// first is then final, or else an update to null would restore the previous value.
    fn are_images(&self, first_rank: usize, second_rank: usize) -> bool {
        let [first, second] = [first_rank, second_rank].map(|rank| self.paths[rank].split('.'));
        let segment_count = first.clone().count();
        segment_count > 1
            && segment_count == second.clone().count()
            && first.clone().next_back() == second.clone().next_back()
            && first.zip(second).filter(|(left, right)| left != right).count() == 1
    }
}
