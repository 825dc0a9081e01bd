//! Runs the real loader through seeded schedules of events and faults, and compares the table with a model.
//!
//! `SNOWCHUTE_SCHEDULES` sets how many schedules run, and `SNOWCHUTE_FIRST_SEED` where they start.

#![allow(clippy::unwrap_used)]

mod comparison;
mod fault_injector;
mod file;
mod observed_model;
mod scenario;
mod simulation;

use std::ops::Range;

use fault_injector::{Fault, FaultPlan};
use futures::{StreamExt, stream};
use scenario::{PipelineVariant, Scenario};
use simulation::{Engine, run_scenario};

fn select_seeds(default_count: u64) -> Range<u64> {
    let read_env_number = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let first = read_env_number("SNOWCHUTE_FIRST_SEED").unwrap_or(0);
    first..first + read_env_number("SNOWCHUTE_SCHEDULES").unwrap_or(default_count)
}

async fn run_schedules(engine: &Engine, variants: &[PipelineVariant], seeds: Range<u64>) {
    let schedule_count = seeds.end - seeds.start;
    let run_schedule = async |seed: u64| {
        let scenario = Scenario::new(seed, variants[seed as usize % variants.len()]);
        let outcome = run_scenario(engine, &scenario, FaultPlan::Random).await;
        outcome.unwrap_or_else(|mismatch| panic!("seed {seed}: {mismatch}"))
    };
    // Concurrent schedules overlap their delays. Those on the Snowflake fake share a work bucket, which they can delete.
    let concurrency = if matches!(engine, Engine::Sqlite) { 4 } else { 1 };
    let fault_counts: Vec<u64> = stream::iter(seeds).map(run_schedule).buffer_unordered(concurrency).collect().await;
    let fault_count: u64 = fault_counts.iter().sum();
    assert!(fault_count >= schedule_count, "only {fault_count} faults were injected");
    println!("{schedule_count} schedules, with {fault_count} faults, all matched the model");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn matches_model_in_every_mode_under_random_faults() {
    run_schedules(&Engine::Sqlite, &PipelineVariant::list_by_transaction(), select_seeds(125)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn recovers_from_a_fault_at_any_single_call() {
    let scenario = Scenario::with_schema_change();
    for fault in [Fault::FailBeforeEffect, Fault::DropResponse, Fault::Crash] {
        let mut call_index = 0;
        while run_scenario(&Engine::Sqlite, &scenario, FaultPlan::AtCall(call_index, fault))
            .await
            .unwrap_or_else(|mismatch| panic!("{fault:?} at {call_index}: {mismatch}"))
            > 0
        {
            call_index += 1;
        }
        assert!(call_index > 25, "two loads and a widening took only {call_index} calls");
    }
}

/// Runs append schedules on an engine that lacks a check, until the table differs from the model.
async fn assert_rows_differ(engine: &Engine, missing_check: &str) {
    for seed in 0..200 {
        let outcome = run_scenario(engine, &Scenario::new(seed, PipelineVariant::Append), FaultPlan::Random).await;
        if outcome.is_err_and(|mismatch| mismatch.starts_with("the rows differ")) {
            return println!("without the {missing_check} check, the rows differ at seed {seed}");
        }
    }
    panic!("the schedules do not detect that the {missing_check} check is missing");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn duplicates_rows_without_ledger_check() {
    assert_rows_differ(&Engine::SqliteWithoutLedgerCheck, "ledger").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a Snowflake fake that skips the snapshot check, so tests/e2e/test_fault_injection.py runs it"]
async fn duplicates_rows_without_snapshot_check() {
    assert_rows_differ(&Engine::from_fake_project(), "snapshot").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the Snowflake fake, so tests/e2e/test_fault_injection.py runs it"]
async fn matches_model_with_snowflake_transactions() {
    run_schedules(&Engine::from_fake_project(), &PipelineVariant::list_by_transaction(), select_seeds(25)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the Snowflake fake, so tests/e2e/test_fault_injection.py runs it"]
async fn matches_model_with_snowpipe() {
    run_schedules(
        &Engine::from_fake_project(),
        &[PipelineVariant::Snowpipe, PipelineVariant::AutoIngest],
        select_seeds(10),
    )
    .await;
}
