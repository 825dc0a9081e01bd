//! Tests of `[connections.NAME]` and `include`.

use std::fs;

use tempfile::TempDir;

use crate::{Config, Fetch, read_self_contained};

const CONNECTION: &str = r#"[connections.crm]
base_url = "https://api.example.com/v3/"
auth.bearer = { secret = "TOKEN" }
auth.headers.X-Key = { secret = "KEY" }
requests_per_minute = 100
query = { limit = 50, region = "eu" }
paging = { type = "cursor", next = "next" }
"#;

/// Writes `files` to a temporary directory. The first is the main file.
fn write_files(files: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    directory
}

fn read_config(files: &[(&str, &str)], env: Option<&str>) -> Result<Config, String> {
    let directory = write_files(files);
    let result = Config::read_file(&directory.path().join(files[0].0), env);
    result.map_err(|error| error.to_string().replace(&format!("{}/", directory.path().display()), ""))
}

fn parse_fetch(options: &str) -> Result<Fetch, String> {
    let text = format!("{CONNECTION}[pipelines.a.fetch]\nconnection = 'crm'\n{options}");
    Ok(read_config(&[("main.toml", &text)], None)?.pipelines["a"].get_fetch().unwrap().clone())
}

#[test]
fn gives_pipeline_the_feed_id_of_its_inline_form() {
    let fetch = parse_fetch("path = '/contacts'\nquery.limit = 10\npaging.param = 'after'").unwrap();
    let inline = "url = 'https://api.example.com/v3/contacts'\nquery = { region = 'eu', limit = 10 }";
    assert_eq!(fetch.compute_feed_id(), toml::from_str::<Fetch>(inline).unwrap().compute_feed_id());
    let paging = fetch.paging.unwrap();
    assert_eq!((paging.next.as_deref(), paging.get_param()), (Some("next"), Some("after")));
    assert_eq!(fetch.requests_per_minute, None);
}

#[test]
fn replaces_alternatives_and_resolves_relative_urls() {
    let options = "path = 'shops/{shop}'\nfor_each.shop.url = '/shops'\npaging.type = 'page'\nauth.basic.user = 'ann'";
    let fetch = parse_fetch(options).unwrap();
    assert_eq!(fetch.url, "https://api.example.com/v3/shops/{shop}");
    assert_eq!(fetch.for_each["shop"].as_listing().unwrap().url, "https://api.example.com/v3/shops");
    assert_eq!((fetch.paging.unwrap().next, fetch.auth.bearer, fetch.auth.headers.len()), (None, None, 1));
    assert_eq!(parse_fetch("").unwrap().url, "https://api.example.com/v3/");
    assert_eq!(parse_fetch("path = '@example.org'").unwrap().url, "https://api.example.com/v3/@example.org");
}

#[test]
fn rejects_urls_outside_the_connection() {
    for (options, expected) in [
        ("url = 'https://example.org/a'", "line 10: pipelines.a.fetch.url: must have the scheme, host and port"),
        ("url = 'https://api.example.com:8443/a'", "fetch.url: must have"),
        ("path = 'https://example.org/a'", "fetch.path: must be a path"),
        ("path = '/a'\nurl = 'https://api.example.com/a'", "not both"),
        ("[pipelines.b]\nfetch.connection = 'crn'", "there is no `[connections.crn]`; did you mean `crm`?"),
        ("[pipelines.b]\nfetch.path = '/a'", "fetch.path: requires `connection`"),
        (
            "[connections.s]\nurl = 'sftp://a.test/*'\nrequests_per_minute = 1\n[pipelines.b]\nfetch.connection = 's'",
            "HTTP",
        ),
        ("[connections.unused]\nretrys = 1", "line 11: unknown key `retrys`; did you mean `retries`?"),
        ("[connections.unused]\nbase_url = 'https://a.test?b=1'", "line 11: connections.unused.base_url: cannot"),
    ] {
        let message = parse_fetch(options).unwrap_err();
        assert!(message.contains(expected), "{options}: {message}");
    }
}

#[test]
fn combines_included_files_into_a_self_contained_config() {
    let pipeline = "[pipelines.a]\nfetch = { connection = 'crm', body = { z = { y = 1 }, at = 2024-03-21, b = 'x\"' } }\n\
                    [env.prod.connections.crm]\nbase_url = 'https://prod.example.com'";
    let files = [
        ("app/main.toml", "include = ['*.toml', './parts/**/*.toml', '../crm.toml', 'parts/b.toml']\n[env.test]"),
        ("app/parts/nested/a.toml", pipeline),
        ("app/parts/b.toml", "\u{feff}[pipelines.b]\r\nfiles = '*'\r\ntable = 'b'\r\n"),
        ("app/parts/.hidden.toml", "invalid"),
        ("crm.toml", CONNECTION),
    ];
    let config = read_config(&files, Some("prod")).unwrap();
    assert_eq!(config.pipelines["a"].get_fetch().unwrap().url, "https://prod.example.com");
    let text = read_self_contained(&write_files(&files).path().join("app/main.toml")).unwrap();
    let packaged = read_config(&[("main.toml", &text)], Some("prod")).unwrap();
    for name in ["a", "b"] {
        assert_eq!(packaged.pipelines[name].serialize_options(), config.pipelines[name].serialize_options());
    }
}

#[test]
fn reports_the_file_and_line_of_an_included_error() {
    let main = "include = ['parts/*.toml']\n[pipelines.a]\nfiles = 'a/*'\ntable = 'a'\n";
    for (text, expected) in [
        ("\n[pipelines.b]\ntabel = 'b'", "parts/b.toml, line 3: unknown key `tabel`"),
        ("[pipelines.b]\nfiles = 'b/*'\ntable = 'b'\nkey = ['id']", "parts/b.toml, line 4: pipelines.b.key: "),
        ("[pipelines.b]\nkey = [\n'a',\n1]", "parts/b.toml, line 4: invalid type"),
        ("\n\n[pipelines.b", "parts/b.toml, line 3: "),
        (
            "[pipelines.a]\nmode = 'replace'",
            "parts/b.toml, line 1: pipelines.a: is already defined in main.toml, line 2",
        ),
        ("\n[sweep]", "parts/b.toml, line 2: sweep: an included file can set only"),
        ("include = []", "parts/b.toml, line 1: include: an included file can set only"),
        ("[env.prod]\ninclude = []", "parts/b.toml, line 2: include: an environment cannot"),
        ("[pipelines.b]\nfetch = { connection = 'c', path = '/' }", "parts/a.toml, line 3: pipelines.b.fetch.timeout"),
    ] {
        let connection = "[connections.c]\nbase_url = 'https://example.com'\ntimeout = '0s'";
        let files = [("main.toml", main), ("parts/a.toml", connection), ("parts/b.toml", text)];
        let message = read_config(&files, None).unwrap_err();
        assert!(message.starts_with(expected), "{text}: {message}");
    }
    let message = read_config(&[("main.toml", main)], None).unwrap_err();
    assert_eq!(message, "main.toml, line 1: include: no file matches `parts/*.toml`");
}
