//! The write mode of a table and its options, which every pipeline that loads it must use.

use std::fmt;

use serde::{Deserialize, Serialize};
use snowchute_config::{DeleteCondition, Mode, Pipeline, WriteMode};

/// The options that determine a table's rows, which are stored with its schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteSettings {
    pub mode: Mode,
    /// Sorted, because the order of a key's columns has no effect.
    pub key: Vec<String>,
    /// Empty unless the table retains observations. In other tables, `order_by` affects only the next loads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub order_by: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delete_when: Option<DeleteCondition>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub snapshot: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub soft_delete: bool,
}

impl WriteSettings {
    pub fn from_pipeline(pipeline: &Pipeline) -> Self {
        let write_mode = &pipeline.write_mode;
        Self {
            mode: write_mode.get_kind(),
            key: pipeline.get_sorted_key(),
            order_by: if write_mode.retains_observations() {
                write_mode.get_order_columns().to_vec()
            } else {
                Vec::new()
            },
            delete_when: write_mode.get_delete_condition().cloned(),
            snapshot: write_mode.is_snapshot(),
            soft_delete: matches!(write_mode, WriteMode::Merge { soft_delete: true, .. }),
        }
    }

    /// Fails if the settings of `pipeline` differ from `stored`.
    pub fn check_pipeline(stored: Option<&Self>, pipeline: &Pipeline) -> Result<(), String> {
        let requested = Self::from_pipeline(pipeline);
        let Some(stored) = stored.filter(|stored| **stored != requested) else { return Ok(()) };
        let command = if pipeline.has_sources() { format!("reload {}", pipeline.name) } else { "load".to_owned() };
        Err(format!(
            "the table is written with {stored}, so a load with {requested} could delete or duplicate its rows. Use \
             the table's options, or change them with `snowchute {command} --change-mode`"
        ))
    }

    pub fn list_derived_names(&self) -> &'static [&'static str] {
        self.mode.list_derived_columns(self.soft_delete)
    }
}

impl fmt::Display for WriteSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let options = [
            (!self.key.is_empty()).then(|| format!("key = {:?}", self.key)),
            (!self.order_by.is_empty()).then(|| format!("order_by = {:?}", self.order_by)),
            self.delete_when.as_ref().map(|condition| format!("delete_when = {condition}")),
            self.snapshot.then(|| "snapshot = true".to_owned()),
            self.soft_delete.then(|| "soft_delete = true".to_owned()),
        ];
        write!(formatter, "`mode = \"{}\"`", self.mode.as_str())?;
        options.iter().flatten().try_for_each(|option| write!(formatter, " and `{option}`"))
    }
}
