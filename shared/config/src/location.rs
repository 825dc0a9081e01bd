//! The location of a bucket or local directory.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cloud {
    Gcp,
    Azure,
    Aws,
}

/// A local directory, or a `gs://`, `az://` or `s3://` bucket with an optional prefix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Directory(PathBuf),
    /// The prefix is empty or ends with a slash.
    Bucket {
        cloud: Cloud,
        name: String,
        prefix: String,
    },
}

const SCHEMES: [(&str, Cloud); 3] = [("gs", Cloud::Gcp), ("az", Cloud::Azure), ("s3", Cloud::Aws)];

impl Location {
    pub fn get_cloud(&self) -> Option<Cloud> {
        match self {
            Self::Directory(_) => None,
            Self::Bucket { cloud, .. } => Some(*cloud),
        }
    }

    /// Returns the location with a relative directory resolved against `root`.
    pub fn resolve_against(&self, root: &Path) -> Self {
        let Self::Directory(directory) = self else { return self.clone() };
        let mut path = PathBuf::new();
        for component in root.join(directory).components() {
            match component {
                Component::ParentDir => drop(path.pop()),
                other => path.push(other),
            }
        }
        Self::Directory(path)
    }

    /// Returns the key of an event's `object` relative to this location, or `None` if it is elsewhere. A directory
    /// matches a `bucket` that equals its last path component.
    pub fn strip_bucket_prefix<'a>(&self, bucket: &str, object: &'a str) -> Option<&'a str> {
        match self {
            Self::Directory(path) => (path.file_name()? == bucket).then_some(object),
            Self::Bucket { name, prefix, .. } => object.strip_prefix(prefix.as_str()).filter(|_| name == bucket),
        }
    }

    /// Returns the prefix of `inner` relative to this location, or `None` if it is elsewhere. The prefix is empty or
    /// ends with a slash.
    pub fn get_relative_prefix(&self, inner: &Self) -> Option<String> {
        let [outer, inner] = [self, inner].map(|location| format!("{}/", location.to_string().trim_end_matches('/')));
        inner.strip_prefix(&outer).map(str::to_owned)
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let build_error =
            || format!("`{text}` must be a directory, or a bucket like gs://name, az://container or s3://name");
        let Some((scheme, rest)) = text.split_once("://") else {
            return if text.is_empty() { Err(build_error()) } else { Ok(Self::Directory(text.into())) };
        };
        let (_, cloud) = SCHEMES.into_iter().find(|(candidate, _)| *candidate == scheme).ok_or_else(build_error)?;
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return Err(build_error());
        }
        let prefix = object_store::path::Path::parse(prefix).map_err(|error| format!("`{text}`: {error}"))?.to_string();
        let prefix = if prefix.is_empty() { prefix } else { prefix + "/" };
        Ok(Self::Bucket { cloud, name: name.to_owned(), prefix })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Directory(path) => path.display().fmt(f),
            Self::Bucket { cloud, name, prefix } => {
                let scheme = SCHEMES.iter().find(|(_, candidate)| candidate == cloud).map_or("", |(scheme, _)| scheme);
                f.write_str(format!("{scheme}://{name}/{prefix}").trim_end_matches('/'))
            }
        }
    }
}
