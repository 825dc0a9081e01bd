//! Determines which placeholders a fetch uses, and therefore how the names in `for_each` depend on each other.

use super::for_each::ForEachValues;
use super::request::Fetch;
use super::request_value::Body;
use super::template::{self, SLOT};

impl Fetch {
    /// Returns whether the request differs per slot, in which case a past slot can still be fetched.
    pub fn depends_on_slot(&self) -> bool {
        self.uses_placeholder(SLOT)
    }

    /// Returns whether `{name}` occurs in the request, its job or its `for_each`.
    pub(crate) fn uses_placeholder(&self, name: &str) -> bool {
        self.has_request_placeholder(name) || self.for_each.values().any(|values| values.uses_placeholder(name))
    }

    /// Returns whether `{name}` occurs in the request or its job.
    pub fn has_request_placeholder(&self, name: &str) -> bool {
        self.list_templates().iter().any(|(_, text)| template::contains_placeholder(text, name))
    }

    /// Returns the name of the placeholder for the end of each window of the range `name`, if it is used.
    pub fn find_window_end_name(&self, name: &str) -> Option<String> {
        let end_name = format!("{name}_end");
        let is_range = matches!(self.for_each.get(name), Some(ForEachValues::Range(_)));
        let is_defined = self.for_each.contains_key(&end_name) || self.auth.placeholders.contains_key(&end_name);
        (is_range && !is_defined && self.uses_placeholder(&end_name)).then_some(end_name)
    }

    /// Returns the names in `for_each` whose values the listing `values` needs.
    pub fn list_parent_names(&self, values: &ForEachValues) -> Vec<&String> {
        let is_parent = |name: &&String| {
            values.uses_placeholder(name)
                || self.find_window_end_name(name).is_some_and(|end_name| values.uses_placeholder(&end_name))
        };
        self.for_each.keys().filter(is_parent).collect()
    }

    /// Returns the names in `for_each`, each after its parents and otherwise in alphabetical order. Omits the names
    /// that depend on a cycle.
    pub fn order_for_each_names(&self) -> Vec<&String> {
        let mut ordered_names = Vec::new();
        while let Some((name, _)) = self.for_each.iter().find(|(name, values)| {
            !ordered_names.contains(name)
                && self.list_parent_names(values).iter().all(|parent| ordered_names.contains(parent))
        }) {
            ordered_names.push(name);
        }
        ordered_names
    }

    /// Returns the config path and value of every string of the request and its job that can contain placeholders.
    pub(crate) fn list_templates(&self) -> Vec<(String, &str)> {
        let mut templates = vec![("url".to_owned(), self.url.as_str())];
        for (table, entries) in [("query", &self.query), ("headers", &self.headers)] {
            templates.extend(entries.iter().map(|(name, text)| (format!("{table}.{name}"), text.as_str())));
        }
        templates.extend(self.body.iter().flat_map(Body::list_strings).map(|text| ("body".to_owned(), text)));
        let job_templates = self.job.iter().flat_map(|job| job.list_templates());
        templates.extend(job_templates.map(|(key, text)| (format!("job.{key}"), text)));
        templates
    }
}
