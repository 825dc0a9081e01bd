//! Runs one pass over a load. Batches are encoded concurrently and written in order.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use parking_lot::{Condvar, Mutex};
use snowchute_model::{Error, Input, Options, Output, OutputKind, Result};

use crate::batch::{Batch, EncodedBatch, Worker};
use crate::limits;
use crate::panics::catch_panic;
use crate::pass_result::PassResult;
use crate::read::{self, CrossPassState, ReadSummary};
use crate::schema::Schema;
use crate::write::StagedWriter;

/// Most contradictions occur within this many batches, and close together.
const EARLY_BATCH_COUNT: usize = 16;

/// Converts `inputs`, starting from the `schemas` of the previous pass, if there was one. Reads all of the input unless
/// `may_stop_early` is set.
pub fn run_pass(
    inputs: &[Input],
    options: &Options,
    output: &dyn Output,
    schemas: Vec<Schema>,
    state: &mut CrossPassState,
    may_stop_early: bool,
) -> Result<PassResult> {
    let result = PassResult::new(schemas, options);
    let pass = Pass {
        options,
        snapshot: Mutex::new((Arc::new(result.list_schemas()), true)),
        writer: Mutex::new(OrderedWriter {
            result,
            output,
            tables: Vec::new(),
            rejects: StagedWriter::with_reject_columns(output, options),
            next_batch: 0,
            may_stop_early,
            last_batch: usize::MAX,
            error: None,
        }),
        batch_written: Condvar::new(),
    };
    let read_result = pass.read_and_dispatch(inputs, state);
    let OrderedWriter { mut result, tables, rejects, error, .. } = pass.writer.into_inner();
    // A batch's error precedes the reader's error in the input.
    ReadSummary { notes: result.notes, rows_skipped: result.rows_skipped, trailers: result.trailers } =
        error.map_or(if result.is_partial { Ok(ReadSummary::default()) } else { read_result }, Err)?;
    result.must_repeat |= state.take_needs_rerun();
    result.children.iter_mut().for_each(|child| child.must_repeat = result.must_repeat);
    if !result.must_repeat {
        tables.into_iter().chain([rejects]).try_for_each(|mut writer| writer.close_file()).map_err(Error::Output)?;
    }
    Ok(result)
}

struct Pass<'a> {
    options: &'a Options,
    /// The schemas that the next batch starts from, and whether that batch should be encoded.
    snapshot: Mutex<(Arc<Vec<Schema>>, bool)>,
    writer: Mutex<OrderedWriter<'a>>,
    batch_written: Condvar,
}

impl Pass<'_> {
    fn read_and_dispatch(&self, inputs: &[Input], state: &mut CrossPassState) -> Result<ReadSummary> {
        let (sender, receiver) = sync_channel(0);
        let receiver = Mutex::new(receiver);
        // The first batch of a load is processed alone, so that the other batches start from its types.
        let sequential_batch_count = usize::from(self.snapshot.lock().0[0].fields.is_empty());
        std::thread::scope(|scope| {
            // Moved in, so that the workers stop when reading ends in any way.
            let sender = sender;
            let (mut inline_worker, mut batch_count) = (Some(Worker::default()), 0);
            read::read_inputs(inputs, self.options, state, &mut |batch| {
                if batch_count == sequential_batch_count && self.options.threads > 1 {
                    for _ in 0..self.options.threads {
                        let (worker, receiver) = (inline_worker.take().unwrap_or_default(), &receiver);
                        scope.spawn(move || self.run_worker(worker, receiver));
                    }
                }
                let is_oversized =
                    batch.iter().any(|(_, chunk)| chunk.estimate_memory_bytes() > limits::MAX_RECORD_BYTES);
                match &mut inline_worker {
                    // Reading blocks meanwhile, so only one oversized batch is in memory, and its buffers are then
                    // freed.
                    _ if is_oversized => self.process_batch(&mut Worker::default(), batch_count, batch),
                    Some(worker) => self.process_batch(worker, batch_count, batch),
                    None => drop(sender.send((batch_count, batch))),
                }
                batch_count += 1;
                let is_finished = self.writer.try_lock().is_some_and(|writer| writer.is_finished());
                if is_finished { Err(Error::Output(ErrorKind::Interrupted.into())) } else { Ok(()) }
            })
        })
    }

    fn run_worker(&self, mut worker: Worker, batches: &Mutex<Receiver<(usize, Batch)>>) {
        while let Ok((batch_index, batch)) = { batches.lock().recv() } {
            self.process_batch(&mut worker, batch_index, batch);
        }
    }

    fn process_batch(&self, worker: &mut Worker, batch_index: usize, batch: Batch) {
        let (snapshot, should_encode) = self.snapshot.lock().clone();
        let source = batch.first().map(|(file, _)| file.source.clone()).unwrap_or_default();
        // After a panic, `next_batch` must still advance, or the other threads would wait forever.
        let encoded_batch =
            catch_panic(&source, || worker.process_batch(&batch, &snapshot, self.options, should_encode));
        drop(batch);
        let mut writer = self.writer.lock();
        self.batch_written.wait_while(&mut writer, |writer| writer.next_batch != batch_index);
        if !writer.is_finished() {
            writer.error =
                catch_panic(&source, || writer.write_batch(encoded_batch?, source.clone(), self.options)).err();
            *self.snapshot.lock() = (Arc::new(writer.result.list_schemas()), !writer.result.must_repeat);
            if writer.result.must_repeat && writer.may_stop_early && batch_index < EARLY_BATCH_COUNT {
                writer.last_batch = writer.last_batch.min(batch_index + batch_index / 2 + 1);
            }
            writer.result.is_partial = batch_index == writer.last_batch && writer.error.is_none();
        }
        writer.next_batch += 1;
        self.batch_written.notify_all();
    }
}

struct OrderedWriter<'a> {
    result: PassResult,
    output: &'a dyn Output,
    /// The writer of the table, followed by those of its children. It is empty until a batch is written.
    tables: Vec<StagedWriter<'a>>,
    rejects: StagedWriter<'a>,
    next_batch: usize,
    may_stop_early: bool,
    /// The index of the last batch of a pass that stops early.
    last_batch: usize,
    error: Option<Error>,
}

impl<'a> OrderedWriter<'a> {
    fn is_finished(&self) -> bool {
        self.error.is_some() || self.result.is_partial
    }

    fn write_batch(&mut self, mut batch: EncodedBatch, source: Arc<str>, options: &'a Options) -> Result<()> {
        let first_row_number = self.result.rows_read + 1;
        self.result.add_batch(&batch, &source, options)?;
        if batch.chunks.is_none() || self.result.must_repeat || batch.record_count == 0 {
            return Ok(());
        }
        let get_row_number = |record: u32| first_row_number + u64::from(record);
        let rejected: Vec<_> =
            batch.invalid_rows.drain(..).map(|(record, row)| (get_row_number(record), row)).collect();
        if !rejected.is_empty() {
            self.rejects.write_rejected_rows(&rejected, source).map_err(Error::Output)?;
        }
        if !self.merge_layouts(&batch, options) {
            self.result.must_repeat = true;
            return Ok(());
        }
        let children = std::mem::take(&mut batch.children);
        for (writer, batch) in self.tables.iter_mut().zip([batch].into_iter().chain(children)) {
            let (chunks, row_numbers) =
                (batch.chunks.unwrap_or_default(), batch.records.into_iter().map(get_row_number));
            writer.write_row_group(chunks, row_numbers, &batch.sources).map_err(Error::Output)?;
        }
        Ok(())
    }

    /// Creates the writers if there are none, and returns whether each can write its part of `batch`.
    fn merge_layouts(&mut self, batch: &EncodedBatch, options: &'a Options) -> bool {
        let PassResult { schema, children, .. } = &self.result;
        let merged_layouts = schema.list_layouts(children.iter().map(|child| &child.schema), options);
        let batch_layouts = batch.schema.list_layouts(batch.children.iter().map(|child| &child.schema), options);
        if self.tables.is_empty() {
            let kinds = [OutputKind::Rows].into_iter().chain((0..).map(OutputKind::ChildRows));
            let create_writer = |(layout, kind)| StagedWriter::new(self.output, options, kind, layout);
            self.tables = merged_layouts.iter().cloned().zip(kinds).map(create_writer).collect();
        }
        let mut layouts = self.tables.iter_mut().zip(merged_layouts.iter().zip(&batch_layouts));
        layouts.all(|(writer, (merged, batch))| writer.merge_layout(merged) && writer.merge_layout(batch))
    }
}
