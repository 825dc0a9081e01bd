//! The options of a pipeline whose `table` has placeholders, and the owner of one of its tables.

use serde::{Deserialize, Serialize};
use snowchute_model::{Aliases, Pattern};

use crate::raw_pipeline::RawPipeline;
use crate::table_template::TableTemplate;

const DEFAULT_MAX_TABLES: usize = 500;

/// The options of a pipeline whose `table` has placeholders.
#[derive(Clone, Debug)]
pub struct Routing {
    pub template: TableTemplate,
    /// The distinct placeholders of `template`. The values of a route are in this order.
    pub placeholders: Vec<String>,
    pub max_tables: usize,
    pub aliases: Aliases,
    pub adopt_tables: Vec<Pattern>,
    /// The names of the config's pipelines that load the same tables, including this one.
    pub peers: Vec<String>,
}

impl Routing {
    /// Returns `None` if `table` has no placeholders.
    pub(crate) fn from_raw(raw: &RawPipeline) -> Option<Self> {
        let (template, mut placeholders) = (raw.table.as_ref()?, Vec::new());
        for name in template.iter_placeholders().map(str::to_owned) {
            if !placeholders.contains(&name) {
                placeholders.push(name);
            }
        }
        (!placeholders.is_empty()).then(|| Self {
            template: template.clone(),
            placeholders,
            max_tables: raw.max_tables.unwrap_or(DEFAULT_MAX_TABLES),
            aliases: Aliases::new(&raw.table_aliases),
            adopt_tables: raw.adopt_tables.clone(),
            peers: Vec::new(),
        })
    }

    /// Returns the value of each placeholder, or `None` if `captures` lacks one.
    pub fn find_values(&self, captures: &[(String, String)]) -> Option<Vec<String>> {
        let find_capture = |placeholder| captures.iter().find(|(name, _)| name == placeholder);
        self.placeholders.iter().map(|name| Some(self.aliases.resolve_value(&find_capture(name)?.1))).collect()
    }
}

/// The pipeline and placeholder values that a table belongs to. It is stored in the work bucket and in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableOwner {
    pub pipeline: String,
    pub values: Vec<String>,
}
