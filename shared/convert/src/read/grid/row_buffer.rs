//! Buffers the last rows of a table, and indexes them across their chunks.

use std::collections::VecDeque;

use super::chunk::GridChunk;
use crate::read::sample_row::SampleRow;

pub struct BufferedChunk<P> {
    pub chunk: P,
    /// The line of each row that follows a blank row, in ascending order.
    pub gap_lines: Vec<u64>,
}

/// The index of a buffered chunk, and the index of a row within it.
pub type BufferedRowIndex = (usize, usize);

/// The most recent chunks of a table, in order.
pub struct RowBuffer<P> {
    pub chunks: VecDeque<BufferedChunk<P>>,
}

impl<P: GridChunk> RowBuffer<P> {
    /// Removes `rows`, which are in ascending order, and returns their count.
    pub fn remove_rows(&mut self, rows: &[BufferedRowIndex]) -> u64 {
        for chunk_rows in rows.chunk_by(|left, right| left.0 == right.0) {
            let indices: Vec<usize> = chunk_rows.iter().map(|(_, row)| *row).collect();
            self.chunks[chunk_rows[0].0].chunk.remove_rows(&indices);
        }
        rows.len() as u64
    }

    pub fn list_rows(&self) -> Vec<BufferedRowIndex> {
        let chunks = self.chunks.iter().enumerate();
        chunks.flat_map(|(chunk, buffered)| (0..buffered.chunk.get_row_count()).map(move |row| (chunk, row))).collect()
    }

    pub fn get_line(&self, (chunk, row): BufferedRowIndex) -> u64 {
        self.chunks[chunk].chunk.get_line(row)
    }

    pub fn is_after_gap(&self, index: BufferedRowIndex) -> bool {
        self.chunks[index.0].gap_lines.binary_search(&self.get_line(index)).is_ok()
    }

    pub fn get_cells(&self, (chunk, row): BufferedRowIndex) -> SampleRow {
        self.chunks[chunk].chunk.get_row(row)
    }
}
