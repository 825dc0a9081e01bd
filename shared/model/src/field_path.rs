//! Matches the dotted paths of the config, such as `customer.email`, against the keys of a record.

use crate::column_names::{fold_name, normalize_name};

/// Returns what remains of `path` after its leading segments match `key`, which is empty if they are the whole path.
///
/// Letter case, word separators and the `@` of an XML attribute are ignored. A dot matches only a dot, so that
/// `customer.name` does not match the key `customer_name`.
pub fn strip_key<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let key = key.trim().trim_start_matches('@');
    let (folded_key, column_name) = (fold_name(key), normalize_name(key));
    let segment_ends = path.match_indices('.').map(|(offset, _)| offset).chain([path.len()]);
    let is_match = |&end: &usize| {
        let prefix = path[..end].trim_start_matches('@');
        fold_name(prefix) == folded_key || prefix.to_lowercase() == column_name
    };
    let end = segment_ends.take(key.matches('.').count() + 1).filter(is_match).last()?;
    Some(path.get(end + 1..).unwrap_or_default())
}

/// Returns what follows `prefix` in `path`, which is empty if they are equal, or `None` if `path` is not inside it.
pub fn strip_path_prefix<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    prefix.split('.').try_fold(path, strip_key)
}

/// Returns a form of `path` that ignores letter case and word separators within each segment.
pub fn fold_path(path: &str) -> String {
    path.split('.').map(fold_name).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strips_one_key_from_path() {
        let cases = [
            ("customer.email", "Customer", Some("email")),
            ("customer.email", "customer.email", Some("")),
            ("customer.email", "customer_email", None),
            ("customer_email", "customer.email", Some("")),
            ("price_", "Price €", Some("")),
            ("price $", "price €", None),
            ("Amt.", "amt.", Some("")),
            ("id", "@id", Some("")),
            ("_id", "id", None),
            ("id", "_id", None),
        ];
        for (path, key, expected) in cases {
            assert_eq!(strip_key(path, key), expected, "{path} and {key}");
        }
    }
}
