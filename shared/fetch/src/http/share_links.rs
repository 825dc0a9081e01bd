//! Rewrites the share links of GitHub, Google Drive, Google Sheets and Dropbox to download URLs.

use url::Url;

use crate::http::url_encoding::set_query_param;

/// Returns the download URL of the file that `url` displays, or `url` if it is not a share link.
pub fn resolve_download_url(url: Url, has_credentials: bool) -> Url {
    let path: Vec<&str> = url.path_segments().into_iter().flatten().collect();
    let rewritten = match (url.host_str().unwrap_or_default(), path.as_slice()) {
        ("github.com" | "www.github.com", [owner, repo, "blob" | "raw", file @ ..]) => {
            build_github_url(&url, &format!("{owner}/{repo}"), &file.join("/"), has_credentials)
        }
        ("drive.google.com", ["file", rest @ ..]) => {
            strip_document_prefix(rest).and_then(|rest| build_drive_url(&url, rest.first()?))
        }
        ("drive.google.com", ["open" | "uc"]) => get_query_param(&url, "id").and_then(|id| build_drive_url(&url, &id)),
        ("docs.google.com", ["spreadsheets", rest @ ..]) => {
            strip_document_prefix(rest).and_then(|rest| build_sheet_url(&url, rest))
        }
        ("dropbox.com" | "www.dropbox.com", ["s" | "sh" | "scl", ..]) => Some(with_params(url.clone(), [("dl", "1")])),
        _ => None,
    };
    rewritten.unwrap_or(url)
}

/// Returns the host patterns to which `host` redirects downloads.
pub fn get_download_hosts(host: &str) -> &'static [&'static str] {
    match host {
        "github.com" | "www.github.com" | "gist.github.com" | "api.github.com" => {
            &["github.com", "codeload.github.com", "*.githubusercontent.com"]
        }
        "drive.usercontent.google.com" | "docs.google.com" => &["*.googleusercontent.com"],
        "dropbox.com" | "www.dropbox.com" => &["www.dropbox.com", "*.dropboxusercontent.com"],
        _ => &[],
    }
}

/// Only github.com resolves Git LFS files, and only raw.githubusercontent.com accepts a token.
fn build_github_url(url: &Url, repository: &str, file: &str, has_credentials: bool) -> Option<Url> {
    match has_credentials {
        true => build_url(url, "raw.githubusercontent.com", &format!("{repository}/{file}")),
        false => build_url(url, "github.com", &format!("{repository}/raw/{file}")),
    }
}

/// Without the `confirm` parameter, Drive returns a virus scan warning page for a large file.
fn build_drive_url(url: &Url, id: &str) -> Option<Url> {
    let key = get_query_param(url, "resourcekey");
    let params = [("id", id), ("export", "download"), ("confirm", "t")];
    let key = key.as_deref().map(|key| ("resourcekey", key));
    Some(with_params(build_url(url, "drive.usercontent.google.com", "download")?, params.into_iter().chain(key)))
}

fn build_sheet_url(url: &Url, path: &[&str]) -> Option<Url> {
    let (path, format) = match path {
        ["e", id, "pubhtml"] => (format!("e/{id}/pub"), "output"),
        [id] | [id, "" | "edit" | "view" | "htmlview" | "preview"] => (format!("{id}/export"), "format"),
        _ => return None,
    };
    // The fragment identifies the selected sheet.
    let fragment_gid =
        url.fragment().and_then(|fragment| fragment.split('&').find_map(|pair| pair.strip_prefix("gid=")));
    let (gid, key) =
        (fragment_gid.map(str::to_owned).or_else(|| get_query_param(url, "gid")), get_query_param(url, "resourcekey"));
    let params = [(format, Some("csv")), ("gid", gid.as_deref()), ("resourcekey", key.as_deref())];
    let params = params.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Some(with_params(build_url(url, "docs.google.com", &format!("spreadsheets/d/{path}"))?, params))
}

/// Returns the path segments after `d`. Google's links may have an account index, such as `u/1`, before it.
fn strip_document_prefix<'a>(path: &'a [&'a str]) -> Option<&'a [&'a str]> {
    match path {
        ["d", rest @ ..] | ["u", _, "d", rest @ ..] => Some(rest),
        _ => None,
    }
}

fn build_url(url: &Url, host: &str, path: &str) -> Option<Url> {
    Url::parse(&format!("{}://{host}/{path}", url.scheme())).ok()
}

fn get_query_param(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn with_params<'a>(mut url: Url, params: impl IntoIterator<Item = (&'a str, &'a str)>) -> Url {
    params.into_iter().for_each(|(name, value)| set_query_param(&mut url, name, value));
    url
}
