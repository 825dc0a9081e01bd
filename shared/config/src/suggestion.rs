//! "Did you mean" suggestions for unknown names.

/// The Jaro-Winkler similarity above which a name is assumed to be a misspelling.
const MIN_SIMILARITY: f64 = 0.8;

/// Returns the suffix of an error message about an unknown `name`: the most similar of `candidates`, or else all of
/// them.
pub fn format_suggestion(name: &str, candidates: impl Iterator<Item = impl AsRef<str>>) -> String {
    let candidates: Vec<String> = candidates.map(|name| name.as_ref().to_owned()).collect();
    let scored = candidates.iter().map(|candidate| (strsim::jaro_winkler(name, candidate), candidate));
    match scored.max_by(|left, right| left.0.total_cmp(&right.0)) {
        Some((score, nearest)) if score > MIN_SIMILARITY => format!("; did you mean `{nearest}`?"),
        Some(_) => format!("; expected one of {}", candidates.join(", ")),
        None => String::new(),
    }
}
