//! Drives real fetches and loads against a model API through seeded schedules, and compares the table with the model.
//!
//! `SNOWCHUTE_SCHEDULES` sets how many schedules run, and `SNOWCHUTE_FIRST_SEED` where they start.

#![allow(clippy::unwrap_used)]

mod model_api;
mod schedule;

use std::collections::BTreeMap;

use model_api::ApiServer;
use schedule::run_schedule;

fn read_env_number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

#[tokio::test]
async fn matches_model_after_every_schedule() {
    let (first_seed, schedule_count) =
        (read_env_number("SNOWCHUTE_FIRST_SEED", 0), read_env_number("SNOWCHUTE_SCHEDULES", 25));
    let (server, mut event_counts) = (ApiServer::start_server().await, BTreeMap::<_, u64>::new());
    for seed in first_seed..first_seed + schedule_count {
        let events = run_schedule(&server, seed).await.unwrap_or_else(|message| panic!("seed {seed}: {message}"));
        events.into_iter().for_each(|event| *event_counts.entry(event).or_default() += 1);
    }
    for event in ["edit", "failed fetch", "full refresh", "lost work bucket", "overlap", "unload"] {
        assert!(schedule_count < 25 || event_counts.contains_key(event), "no schedule had the event `{event}`");
    }
    println!("{schedule_count} schedules all matched the model, with {event_counts:?}");
}
