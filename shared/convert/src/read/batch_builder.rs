//! Groups the chunks that readers produce into batches of bounded memory.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use snowchute_model::{Diagnostic, Options, ReadOptions, Result, SourceField, normalize_field_key};

use super::header_names::KnownNames;
use super::parent_fields::{OwnedScalar, ParentFields};
use super::stated_totals::StatedTotals;
use crate::batch::{Batch, InputFile, RecordChunk};
use crate::limits::{self, memory};

/// Unit tests and fuzz targets use chunks and batches of a few hundred bytes, so that small inputs cross their
/// boundaries.
#[allow(unexpected_cfgs)]
const HAS_TINY_CHUNKS: bool = cfg!(any(test, fuzzing));
/// The target size of a chunk of text, small enough to fit in a per-core cache.
pub const CHUNK_BYTES: usize = if HAS_TINY_CHUNKS { 200 } else { 256 << 10 };
/// The target [estimated memory](RecordChunk::estimate_memory_bytes) of a chunk in a binary format.
pub const CHUNK_MEMORY_BYTES: usize = 4 * CHUNK_BYTES;
/// The target [estimated memory](RecordChunk::estimate_memory_bytes) of a batch, which bounds the memory of a worker
/// thread.
const BATCH_BYTES: usize = if HAS_TINY_CHUNKS { 2_000 } else { 8 << 20 };
/// The increase in batch size for each column, which amortizes the per-column overhead of a row group.
const BATCH_BYTES_PER_COLUMN: usize = if HAS_TINY_CHUNKS { 0 } else { 8 << 10 };
/// The fixed overhead of a chunk and its file name. It dominates the memory for an archive of tiny files.
const CHUNK_OVERHEAD_BYTES: usize = if HAS_TINY_CHUNKS { 0 } else { 512 };
/// The default batch size, and the maximum for a wide table.
const LOCAL_BATCH_LIMITS: (usize, usize) = (BATCH_BYTES, BATCH_BYTES * 11 / 4);
/// Batch sizes for input from a bucket, where download and upload buffers use half of the memory.
const REMOTE_BATCH_LIMITS: (usize, usize) = (BATCH_BYTES * 5 / 8, BATCH_BYTES);
const MAX_NOTES: usize = 50;

/// The reader state that one conversion pass provides to the next. Inferred types are carried separately.
#[derive(Default)]
pub struct CrossPassState {
    /// The complete fields of each large parent in which some fields follow the records, by file number and offset.
    parents: HashMap<(usize, u64), ParentFields>,
    parent_bytes: usize,
    /// The numbers of the files whose last rows can be distinguished from totals only by the column sums.
    files_to_sum: HashSet<usize>,
    needs_rerun: bool,
    /// Whether the pass inferred types from rows that may be subtotals, so that the next one must infer them again.
    pub has_stale_schema: bool,
    /// See [`ConversionSummary::dialect`](crate::ConversionSummary::dialect).
    pub dialect: Vec<(&'static str, String)>,
}

impl CrossPassState {
    /// Returns `true` if the previous pass added state that requires another pass, and resets the flag.
    pub fn take_needs_rerun(&mut self) -> bool {
        std::mem::take(&mut self.needs_rerun)
    }
}

/// The notes, the skipped row count and the trailers of one pass.
#[derive(Default)]
pub struct ReadSummary {
    pub notes: Vec<Diagnostic>,
    pub rows_skipped: u64,
    pub trailers: Vec<StatedTotals>,
}

/// Collects chunks from the readers, and sends a batch whenever its estimated memory reaches the limit.
pub struct BatchBuilder<'a> {
    pub options: &'a ReadOptions,
    pub(super) known_names: KnownNames,
    cross_pass_state: &'a mut CrossPassState,
    send_batch: &'a mut dyn FnMut(Batch) -> Result<()>,
    batch: Batch,
    batch_bytes: usize,
    batch_limits: (usize, usize),
    /// The number of files started so far, which is also the 1-based number of the current file.
    file_count: usize,
    /// The first occurrence of each header name in the load, by normalized name.
    canonical_headers: HashMap<(String, u16, bool), SourceField>,
    /// Whether the current file has a header that shares no column with the previous files of the load.
    pub(super) has_unrelated_header: bool,
    notes: Vec<Diagnostic>,
    omitted_note_count: usize,
    /// The number of footer rows and repeated headers skipped so far.
    pub(super) rows_skipped: u64,
    pub(super) trailers: Vec<StatedTotals>,
}

impl<'a> BatchBuilder<'a> {
    pub(super) fn new(
        options: &'a Options,
        is_remote: bool,
        cross_pass_state: &'a mut CrossPassState,
        send_batch: &'a mut dyn FnMut(Batch) -> Result<()>,
    ) -> Self {
        let (batch, canonical_headers, notes) = Default::default();
        let (default_limit, max_limit) = if is_remote { REMOTE_BATCH_LIMITS } else { LOCAL_BATCH_LIMITS };
        // The estimates omit the copies and the link columns of the elements that become child rows.
        let divisor = if options.children.is_empty() { 1 } else { 2 };
        let batch_limits = (default_limit / divisor, max_limit / divisor);
        let (known_names, options) = (KnownNames::new(options), &options.read);
        Self {
            options,
            known_names,
            cross_pass_state,
            send_batch,
            batch,
            batch_bytes: 0,
            has_unrelated_header: false,
            batch_limits,
            file_count: 0,
            canonical_headers,
            notes,
            omitted_note_count: 0,
            rows_skipped: 0,
            trailers: Vec::new(),
        }
    }

    pub(super) fn start_file(&mut self) {
        self.file_count += 1;
        self.has_unrelated_header = false;
    }

    /// Appends `chunk` to the batch, and sends the batch if it is full. An empty chunk still defines columns.
    pub fn push_chunk(&mut self, file: &Arc<InputFile>, chunk: impl RecordChunk + 'static) -> Result<()> {
        // The captures are copied into every row, so long captures increase the estimate.
        let capture_bytes: usize = file.captures.iter().map(|(_, text)| text.len()).sum();
        self.batch_bytes += chunk.estimate_memory_bytes() * (1 + capture_bytes / 64) + CHUNK_OVERHEAD_BYTES;
        self.batch.push((file.clone(), Box::new(chunk)));
        let (default_limit, max_limit) = self.batch_limits;
        if self.batch_bytes >= max_limit.min(default_limit + self.canonical_headers.len() * BATCH_BYTES_PER_COLUMN) {
            let batch_bytes = std::mem::take(&mut self.batch_bytes) as u64;
            memory::reserve_bytes(batch_bytes.saturating_mul(memory::COPIES_IN_FLIGHT).min(limits::MAX_BUFFERED_BYTES));
            (self.send_batch)(std::mem::take(&mut self.batch))?;
        }
        Ok(())
    }

    /// Adds memory that the current file's chunks share, such as its schema, to the size of the current batch.
    pub(super) fn add_shared_bytes(&mut self, byte_count: usize) {
        self.batch_bytes += byte_count;
    }

    /// Records a note for the user, prefixed with the name of `file`. Notes beyond `MAX_NOTES` are only counted.
    pub fn add_note(&mut self, file: &InputFile, diagnostic: impl Into<Diagnostic>) {
        match self.notes.len() {
            MAX_NOTES => self.omitted_note_count += 1,
            _ => self.notes.push(diagnostic.into().add_prefix(&file.name)),
        }
    }

    /// Records the detected `value` of the reader option `option`. Only the first file of the load is recorded.
    pub(super) fn record_detected_option(&mut self, option: &'static str, value: impl std::fmt::Display) {
        if self.file_count == 1
            && self.cross_pass_state.dialect.iter().all(|(recorded_option, _)| *recorded_option != option)
        {
            self.cross_pass_state.dialect.push((option, value.to_string()));
        }
    }

    /// Replaces each name in `header` with its first form in the load, so that `Name` and `NAME` map to one column.
    pub fn unify_header_names(&mut self, header: &mut [SourceField]) {
        self.add_shared_bytes(header.iter().map(|key| key.text.len()).sum());
        let mut name_counts: HashMap<_, u32> = HashMap::default();
        let normalized: Vec<_> = header.iter().map(normalize_field_key).collect();
        self.has_unrelated_header = !normalized.is_empty()
            && !self.canonical_headers.is_empty()
            && !normalized.iter().any(|key| self.canonical_headers.contains_key(key));
        normalized.iter().for_each(|normalized| *name_counts.entry(normalized).or_default() += 1);
        for (key, normalized) in
            header.iter_mut().zip(&normalized).filter(|(_, normalized)| name_counts[normalized] == 1)
        {
            *key = self.canonical_headers.entry(normalized.clone()).or_insert_with(|| key.clone()).clone();
        }
    }

    /// Requests another pass, in which the current file's columns are summed.
    pub(super) fn request_sums(&mut self) {
        self.cross_pass_state.files_to_sum.insert(self.file_count);
        self.cross_pass_state.needs_rerun = true;
    }

    pub(super) fn request_sums_and_new_schema(&mut self) {
        self.request_sums();
        self.cross_pass_state.has_stale_schema = true;
    }

    pub(super) fn are_sums_requested(&self) -> bool {
        self.cross_pass_state.files_to_sum.contains(&self.file_count)
    }

    pub(super) fn get_cached_parent(&self, offset: u64) -> Option<&ParentFields> {
        self.cross_pass_state.parents.get(&(self.file_count, offset))
    }

    pub(super) fn cache_parent(&mut self, offset: u64, parent: ParentFields) -> Result<(), String> {
        let get_bytes = |(key, scalar): &(SourceField, OwnedScalar)| {
            size_of::<(SourceField, OwnedScalar)>() + key.text.len() + scalar.estimate_row_bytes()
        };
        self.cross_pass_state.parent_bytes += parent.iter().map(get_bytes).sum::<usize>();
        if self.cross_pass_state.parent_bytes > limits::MAX_LATE_FIELD_BYTES {
            return Err(format!(
                "the parents that have fields after their records exceed the limit of {} MiB; put those fields first",
                limits::MAX_LATE_FIELD_BYTES >> 20
            ));
        }
        self.cross_pass_state.parents.insert((self.file_count, offset), parent);
        self.cross_pass_state.needs_rerun = true;
        Ok(())
    }

    pub(super) fn finish_pass(mut self) -> Result<ReadSummary> {
        if !self.batch.is_empty() {
            (self.send_batch)(self.batch)?;
        }
        if self.omitted_note_count > 0 {
            self.notes.push(format!("and {} more notes", self.omitted_note_count).into());
        }
        Ok(ReadSummary { notes: self.notes, rows_skipped: self.rows_skipped, trailers: self.trailers })
    }
}
