//! Tracks how far the path of an excluded or hashed field matches the input, in order to detect a misspelling.

use snowchute_model::column_names::fold_name;

/// The longest match of one path. The fields are ordered so that the greater of two values is the more informative.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathEvidence {
    pub is_matched: bool,
    /// The length of the longest prefix of the path that exists.
    matched_bytes: usize,
    /// Whether the value at that prefix has fields. If it is always null or empty, no value can have leaked.
    pub has_siblings: bool,
    /// The path of a field there that no option names, and whose key is nearly the path's next segment.
    pub similar_path: Option<String>,
}

impl PathEvidence {
    /// Returns the evidence of a field that matches all of `path` but `remainder`.
    pub fn from_match(path: &str, remainder: &str) -> Self {
        Self { is_matched: remainder.is_empty(), matched_bytes: path.len() - remainder.len(), ..Self::default() }
    }

    /// Returns the evidence of a field in the object that should contain `remainder`, a suffix of `path`.
    pub fn from_sibling(path: &str, remainder: &str, unprotected_key: Option<&str>) -> Self {
        let matched_bytes = path.len() - remainder.len();
        let segment = remainder.split('.').next().unwrap_or_default();
        let similar_path = unprotected_key
            .filter(|key| is_misspelling(segment, key))
            .map(|key| format!("{}{key}{}", &path[..matched_bytes], &remainder[segment.len()..]));
        Self { is_matched: false, matched_bytes, has_siblings: true, similar_path }
    }

    /// Returns the evidence of a field at `similar_path`, which the path was probably meant to match.
    pub fn from_similar_path(similar_path: &str) -> Self {
        Self { has_siblings: true, similar_path: Some(similar_path.to_owned()), ..Self::default() }
    }

    pub fn merge_evidence(&mut self, other: &Self) {
        if *other > *self {
            self.clone_from(other);
        }
    }
}

/// Returns whether `name` is within one edit of `key`, or within two if it is long.
fn is_misspelling(name: &str, key: &str) -> bool {
    let max_distance = if name.len() < 8 { 1 } else { 2 };
    name.len().abs_diff(key.len()) <= max_distance
        && strsim::osa_distance(&fold_name(name), &fold_name(key)) <= max_distance
}
