//! Detects and retries transactions that read a stale snapshot under the ledger's lock.
//!
//! In Snowflake's default read consistency mode, a session may miss a commit that another session made after it
//! started, such as that of the previous lock holder. So every transaction that acquires the lock also increments a
//! one-row *counter* table, and first asserts that it reads the counter at exactly one below its own commit number.
//! The counter is a separate table, because the transaction's own update would hide the staleness of a ledger row.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use snowchute_core::retry::BackoffPolicy;
use snowchute_warehouse::{AssertionKind, Ident, Namespace, Result, Statement, Warehouse, WarehouseError};

use super::statements::Ledger;

const MAX_SNAPSHOT_ATTEMPTS: u32 = 20;
const SNAPSHOT_BACKOFF: BackoffPolicy = BackoffPolicy::new(Duration::from_millis(10), MAX_SNAPSHOT_ATTEMPTS - 1)
    .with_max_delay(Duration::from_millis(1_280));
/// Appended to the ledger's name. No table name has a `$`, so no other ledger has the resulting name.
const COUNTER_SUFFIX: &str = "$counter";

pub struct SnapshotGuard {
    warehouse: Arc<dyn Warehouse>,
    ledger: Ledger,
    label: String,
    pub counter: Ident,
    /// Whether this process has used the counter, so that it need not be created.
    has_counter: AtomicBool,
    stale_snapshot_count: AtomicU64,
}

impl SnapshotGuard {
    /// `name_prefix` is the unquoted name of `ledger` in `namespace`, and `label` is the name of its table in messages
    /// and query tags.
    pub fn new(
        warehouse: Arc<dyn Warehouse>,
        ledger: Ledger,
        namespace: &Namespace,
        name_prefix: &str,
        label: String,
    ) -> Self {
        let counter_name = format!("{name_prefix}{COUNTER_SUFFIX}");
        let counter = warehouse.get_dialect().qualify_internal_name(namespace, &counter_name);
        Self { warehouse, ledger, label, counter, has_counter: false.into(), stale_snapshot_count: 0.into() }
    }

    /// Returns how many transactions this process has rolled back because of a stale snapshot.
    pub fn get_stale_snapshot_count(&self) -> u64 {
        self.stale_snapshot_count.load(Relaxed)
    }

    /// Executes a `plan` with at most one transaction. If that acquires the lock, retries while its snapshot is stale,
    /// and fails with [`WarehouseError::LockTimeout`] after `MAX_SNAPSHOT_ATTEMPTS`.
    pub async fn execute_plan(&self, plan: &[Statement]) -> Result<()> {
        let lock_update = self.ledger.build_lock_update();
        let is_lock =
            |pair: &[Statement]| matches!(pair, [Statement::Begin, Statement::Sql(sql)] if *sql == lock_update);
        let Some(begin_index) = plan.windows(2).position(is_lock) else {
            return self.warehouse.execute_plan(plan, &self.label).await;
        };
        let mut backoff = SNAPSHOT_BACKOFF.start_backoff();
        loop {
            let attempt = backoff.get_retry_count();
            match self.warehouse.execute_plan(&self.add_snapshot_check(plan, begin_index), &self.label).await {
                Err(WarehouseError::Assertion(AssertionKind::Snapshot)) => {
                    self.stale_snapshot_count.fetch_add(1, Relaxed);
                    // One mismatch is normally a stale snapshot. A repeated one may be a counter that is out of date.
                    if attempt > 0 {
                        self.synchronize_counter().await?;
                    }
                }
                Err(WarehouseError::NotFound(detail))
                    if attempt < 2 && detail.to_string().to_lowercase().contains(COUNTER_SUFFIX) =>
                {
                    self.has_counter.store(false, Relaxed)
                }
                result => return result.inspect(|()| self.has_counter.store(true, Relaxed)),
            }
            tracing::debug!(table = self.label, attempt, "retrying the transaction after a stale snapshot");
            if !backoff.wait_for_retry().await {
                let message = format!(
                    "{MAX_SNAPSHOT_ATTEMPTS} consecutive transactions on {} read a stale snapshot and were rolled back",
                    self.label
                );
                return Err(WarehouseError::LockTimeout(message.into()));
            }
        }
    }

    /// Returns `plan`, whose lock statements start at `begin_index`, with the counter's assertion and increment.
    fn add_snapshot_check(&self, plan: &[Statement], begin_index: usize) -> Vec<Statement> {
        let (counter, mut guarded_plan) = (&self.counter, plan[..begin_index].to_vec());
        if !self.has_counter.load(Relaxed) {
            let initial_row = self.select_commit_number();
            guarded_plan.push(Statement::Sql(format!("CREATE TABLE IF NOT EXISTS {counter} AS {initial_row}")));
        }
        guarded_plan.extend(self.ledger.acquire_lock());
        let row_source = self.join_counter(1);
        guarded_plan.push(Statement::Assert { kind: AssertionKind::Snapshot, row_source, expected_count: 1 });
        for statement in &plan[begin_index + 2..] {
            if matches!(statement, Statement::Commit) {
                guarded_plan.push(Statement::Sql(format!("UPDATE {counter} SET commit_number = commit_number + 1")));
            }
            guarded_plan.push(statement.clone());
        }
        guarded_plan
    }

    /// Resets a counter that disagrees with the ledger, as after the ledger was restored or recreated. This is safe at
    /// any time: it reads only the row that it has just updated, and is itself a numbered commit under the lock.
    async fn synchronize_counter(&self) -> Result<()> {
        let count_query = format!("SELECT COUNT(*) FROM {}", self.join_counter(0));
        let rows = self.warehouse.query_rows(&count_query, &self.label).await?;
        if rows.first().map(|row| row[0].parse_u64()).transpose()? == Some(1) {
            return Ok(());
        }
        let (counter, mut plan) = (&self.counter, Vec::from(self.ledger.acquire_lock()));
        plan.extend([
            Statement::Sql(format!("DELETE FROM {counter}")),
            Statement::Sql(format!("INSERT INTO {counter} (commit_number) {}", self.select_commit_number())),
            Statement::Commit,
        ]);
        self.warehouse.execute_plan(&plan, &self.label).await
    }

    fn select_commit_number(&self) -> String {
        format!("SELECT commit_number FROM {} WHERE kind = 'lock'", self.ledger.name)
    }

    /// Returns a row source that has one row if the counter is exactly `lag` commits behind the lock row.
    fn join_counter(&self, lag: u8) -> String {
        format!(
            "{} AS l CROSS JOIN {} AS c WHERE l.kind = 'lock' AND l.commit_number = c.commit_number + {lag}",
            self.ledger.name, self.counter
        )
    }
}
