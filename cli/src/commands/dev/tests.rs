//! Runs the emulator on a manual clock, with a local directory and a local HTTP server.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use snowchute_config::Config;
use snowchute_core::{Clock, Project};
use snowchute_load::Loader;

use super::emulator::Emulator;

/// Starts a server that responds to every request with the JSON in `body`, and returns its URL.
fn start_json_server(body: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/feed", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty).unwrap();
            let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n{headers}\r\n\r\n{body}").unwrap();
        }
    });
    url
}

fn open_project(config_text: &str, root: &Path, clock: Clock) -> Arc<Project> {
    let config = Config::parse_toml(config_text, "test config", root, None).unwrap();
    let project = snowchute_host::open_project(config.clone()).unwrap();
    Arc::new(Project::with_clock(config, [], project.secrets.clone(), project.identity.clone(), clock).unwrap())
}

/// Polls twice, so that the event of a manifest that the first poll's fetch wrote is processed too.
async fn process_triggers(emulator: &mut Emulator) {
    for _ in 0..2 {
        emulator.poll_triggers().await.unwrap();
        emulator.wait_for_invocations().await;
    }
}

async fn query_values(project: &Arc<Project>, sql: &str) -> Vec<String> {
    let rows = Loader::new(project.clone()).unwrap().get_warehouse().query_rows(sql, "test").await.unwrap();
    rows.iter().map(|row| row[0].as_str().to_owned()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn fires_pipeline_timers_at_their_slot() {
    let (root, url) = (tempfile::tempdir().unwrap(), start_json_server(r#"[{"id": 1}]"#));
    fs::create_dir_all(root.path().join("landing/acme")).unwrap();
    fs::write(root.path().join("landing/acme/a.csv"), "id\n2\n").unwrap();
    let config_text = format!(
        "[pipelines]
        sales = {{ files = 'acme/*.csv', schedule = '* * * * *', table = 'sales' }}
        feed = {{ fetch.url = '{url}', schedule = '* * * * *', table = 'feed' }}"
    );
    let clock = Clock::new_manual("2024-03-21T06:10:30Z".parse().unwrap());
    let project = open_project(&config_text, root.path(), clock.clone());
    let mut emulator = Emulator::start_project(project.clone(), Duration::ZERO).unwrap();

    process_triggers(&mut emulator).await;
    let table_names = query_values(&project, "SELECT name FROM sqlite_master WHERE name IN ('feed', 'sales')").await;
    assert_eq!(table_names, Vec::<String>::new());

    clock.advance_time(TimeDelta::minutes(1));
    process_triggers(&mut emulator).await;
    assert_eq!(
        query_values(&project, "SELECT id FROM feed UNION ALL SELECT id FROM sales ORDER BY 1").await,
        ["1", "2"]
    );
}
