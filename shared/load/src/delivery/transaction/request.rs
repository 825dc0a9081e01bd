//! A staged load in a table's commit queue.

use std::collections::HashSet;
use std::sync::Arc;

use snowchute_config::Pipeline;
use snowchute_core::Result;
use tokio::sync::oneshot;

use crate::delivery::protocol::CommitOutcome;
use crate::operation::LoadOperation;
use crate::staged_load::StagedLoad;

pub struct CommitRequest {
    pub staged: Arc<StagedLoad>,
    pub pipeline: Arc<Pipeline>,
    pub operation: LoadOperation,
    /// Whether to query the ledger for the number of superseded rows, which costs a request.
    pub needs_row_counts: bool,
    /// Whether the ledger is known to have an earlier version with the same name.
    pub is_overwrite: bool,
}

pub struct QueuedRequest {
    pub request: CommitRequest,
    pub result_sender: oneshot::Sender<Result<CommitOutcome>>,
}

impl CommitRequest {
    /// Returns whether one set of statements can commit both loads.
    pub fn can_batch_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pipeline, &other.pipeline)
            && self.operation == other.operation
            && !self.pipeline.has_hooks()
            // If one load has a user-defined column, a batched load that lacks it would get nulls, not the default.
            && self.list_user_columns() == other.list_user_columns()
    }

    /// Returns an upper bound of the SQL that this load adds to a commit.
    pub fn estimate_sql_bytes(&self) -> usize {
        let entry = &self.staged.entry;
        let file_count: usize = self.staged.iter_relations().map(|relation| relation.files.len()).sum();
        700 + 6 * entry.source_name.len() + entry.part_hashes.len() + 100 * file_count
    }

    /// Lists the columns of the table and of each child whose types are not inferred.
    fn list_user_columns(&self) -> HashSet<(usize, &String)> {
        let summaries = [&self.staged.summary].into_iter().chain(&self.staged.summary.children).enumerate();
        let columns =
            summaries.flat_map(|(index, summary)| summary.columns.iter().map(move |staged| (index, &staged.column)));
        columns.filter(|(_, column)| !column.inferred).map(|(index, column)| (index, &column.name)).collect()
    }
}
