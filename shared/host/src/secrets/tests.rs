//! Tests for writing secrets. The end-to-end tests read them through the real binaries.

use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::routing::get;
use parking_lot::Mutex;
use serde_json::{Value, json};
use snowchute_core::{Clock, Error, Secret, Secrets};
use tokio::net::TcpListener;

use super::SecretResolver;

fn create_resolver(root: &Path, variables: &[(&str, &str)]) -> SecretResolver {
    SecretResolver::new(&variables.iter().copied().collect(), root, &Clock::default()).unwrap()
}

#[tokio::test]
async fn overrides_only_the_replaced_variable_value() {
    let root = tempfile::tempdir().unwrap();
    let process = |variable| create_resolver(root.path(), &[("TOKEN", variable)]);
    assert_eq!(process("first").get_secret("TOKEN").await.unwrap().expose_secret(), "first");
    process("first").put_secret("TOKEN", &Secret::new("rotated")).await.unwrap();
    assert_eq!(process("first").get_secret("TOKEN").await.unwrap().expose_secret(), "rotated");
    assert_eq!(process("").get_secret("TOKEN").await.unwrap().expose_secret(), "rotated");
    assert_eq!(process("reissued").get_secret("TOKEN").await.unwrap().expose_secret(), "reissued");
}

#[cfg(unix)]
#[tokio::test]
async fn restricts_secret_file_to_its_owner() {
    use std::os::unix::fs::MetadataExt;

    let root = tempfile::tempdir().unwrap();
    create_resolver(root.path(), &[]).put_secret("TOKEN", &Secret::new("value")).await.unwrap();
    let mode = |path| root.path().join(path).metadata().unwrap().mode() & 0o777;
    assert_eq!([mode(".snowchute/secrets"), mode(".snowchute/secrets/TOKEN")], [0o700, 0o600]);
}

#[tokio::test]
async fn excludes_secret_files_from_git() {
    let root = tempfile::tempdir().unwrap();
    create_resolver(root.path(), &[]).put_secret("TOKEN", &Secret::new("value")).await.unwrap();
    assert_eq!(std::fs::read_to_string(root.path().join(".snowchute/secrets/.gitignore")).unwrap(), "*\n");
}

#[test]
fn rejects_invalid_store_url() {
    for url in ["vault", "gs://project/", "gcp://", "azure://other.example/x", "gcp://project/a/b"] {
        let opened =
            SecretResolver::new(&[("SNOWCHUTE_SECRETS", url)].into_iter().collect(), Path::new("."), &Clock::default());
        assert!(matches!(opened, Err(Error::Config(_))), "{url}");
    }
}

type Requests = Arc<Mutex<Vec<(String, Value)>>>;

/// Returns a resolver whose fake store responds with each of `statuses` in order, and echoes the request body.
async fn create_cloud_resolver(store: &str, statuses: &'static [u16]) -> (SecretResolver, Requests) {
    let requests = Requests::default();
    let recorded = Arc::clone(&requests);
    let handler = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        let action = headers.get("x-amz-target").map_or("", |action| action.to_str().unwrap());
        let mut recorded = recorded.lock();
        recorded.push((format!("{method} {uri}{action}"), serde_json::from_str(&body).unwrap_or_default()));
        let error = json!({ "error": { "code": "BadParameter", "message": body } });
        let versions =
            [7, 6, 5, 3].map(|number| json!({ "name": format!("projects/1/secrets/app-KEY/versions/{number}") }));
        let response = match uri.path() {
            "/v1/projects/acme/secrets/app-KEY:addVersion" => versions[1].clone(),
            "/v1/projects/acme/secrets/app-KEY/versions" => json!({ "versions": versions, "totalSize": 4 }),
            _ => error,
        };
        (StatusCode::from_u16(statuses[recorded.len() - 1]).unwrap(), response.to_string())
    };
    let routes = Router::new().route("/token", get(r#"{"access_token": "token"}"#)).fallback(handler);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    let offline_account = json!({ "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": "" });
    let variables = [
        ("SNOWCHUTE_SECRETS", store),
        ("SNOWCHUTE_SECRET_MANAGER_URL", &url),
        ("GOOGLE_SERVICE_ACCOUNT_KEY", &offline_account.to_string()),
        ("SNOWCHUTE_KEY_VAULT_URL", &url),
        ("IDENTITY_ENDPOINT", &format!("{url}/token")),
        ("AWS_ENDPOINT_URL_SECRETS_MANAGER", &url),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_ACCESS_KEY_ID", "id"),
        ("AWS_SECRET_ACCESS_KEY", "key"),
    ];
    (create_resolver(Path::new("."), &variables), requests)
}

#[tokio::test]
async fn adds_version_in_each_cloud_after_transient_error() {
    for (store, request, fields) in [
        ("gcp://acme/app-", "POST /v1/projects/acme/secrets/app-API_KEY:addVersion", &[("/payload/data", "bmV3")][..]),
        ("azure://acme/app-", "PUT /secrets/app-API-KEY?api-version=7.4", &[("/value", "new")]),
        (
            "aws://app/",
            "POST /secretsmanager.PutSecretValue",
            &[("/SecretId", "app/API_KEY"), ("/SecretString", "new")],
        ),
    ] {
        let (resolver, requests) = create_cloud_resolver(store, &[503, 200]).await;
        resolver.put_secret("API_KEY", &Secret::new("new")).await.unwrap();
        assert_eq!(resolver.get_secret("API_KEY").await.unwrap().expose_secret(), "new");
        let requests = requests.lock();
        let [first, retry] = &requests[..] else { panic!("{requests:?}") };
        assert_eq!(first, retry);
        assert_eq!(first.0, request);
        fields.iter().for_each(|(pointer, text)| assert_eq!(first.1.pointer(pointer).unwrap(), text));
    }
}

#[tokio::test]
async fn destroys_only_older_google_versions_if_permitted() {
    let all = [":addVersion", "/versions?filter=state%3AENABLED", "/versions/5:destroy", "/versions/3:destroy"];
    for statuses in [&[200, 200, 200, 200][..], &[200, 403]] {
        let (resolver, requests) = create_cloud_resolver("gcp://acme/app-", statuses).await;
        resolver.put_secret("KEY", &Secret::new("new")).await.unwrap();
        let requests = requests.lock();
        let suffixes: Vec<_> = requests.iter().map(|(line, _)| line.split_once("app-KEY").unwrap().1).collect();
        assert_eq!(suffixes, all[..statuses.len()]);
    }
}

#[tokio::test]
async fn omits_value_from_write_error() {
    let (resolver, _) = create_cloud_resolver("azure://acme", &[400]).await;
    let error = resolver.put_secret("API_KEY", &Secret::new("hunter2")).await.unwrap_err();
    assert_eq!(error.to_string(), "cannot write API-KEY in the Key Vault acme: HTTP 400 BadParameter");
}
