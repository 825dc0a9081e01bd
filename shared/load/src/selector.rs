//! Identifies the loads that a command applies to.

use snowchute_config::Pipeline;
use snowchute_model::Pattern;

use crate::ledger::LedgerEntry;

/// Selects the loads that a command applies to.
#[derive(Clone, Debug)]
pub enum LoadSelector {
    All,
    /// A source name, or a glob.
    Path(String),
    /// A load id.
    Load(String),
}

impl LoadSelector {
    /// Returns whether it selects exactly one source name or load id.
    pub fn is_single(&self) -> bool {
        match self {
            Self::All => false,
            Self::Path(path) => !path.contains(['*', '?', '[']),
            Self::Load(_) => true,
        }
    }

    /// Replaces the path of a part or marker with the name of its source in `pipeline`.
    pub fn resolve_against(&self, pipeline: &Pipeline) -> Self {
        match self {
            Self::Path(path) if self.is_single() => Self::Path(pipeline.resolve_source_name(path)),
            other => other.clone(),
        }
    }

    /// Returns the predicate for the selected entries. A glob also matches a source name that equals it literally.
    pub fn build_matcher(&self) -> impl Fn(&LedgerEntry) -> bool {
        let glob: Option<Pattern> = match self {
            Self::Path(path) if !self.is_single() => path.parse().ok(),
            _ => None,
        };
        move |entry| match self {
            Self::All => true,
            Self::Load(load_id) => entry.load_id == *load_id,
            Self::Path(path) => {
                entry.source_name.trim_end_matches('/') == path.trim_end_matches('/')
                    || glob.as_ref().is_some_and(|glob| glob.matches_including_hidden(&entry.source_name))
            }
        }
    }
}
