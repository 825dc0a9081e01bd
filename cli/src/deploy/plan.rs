//! Parses a saved Terraform plan, and protects the resources that are shared or contain data.

use serde::Deserialize;
use serde_json::Value;
use snowchute_core::{Error, Result};

/// Returns whether `resource_name` marks a resource that `destroy` retains. The modules use these names for resources
/// that contain data, their dependencies, and shared resources.
pub fn is_kept(resource_name: &str) -> bool {
    resource_name == "kept" || resource_name.starts_with("kept_")
}

/// The output of `terraform show -json PLAN`.
#[derive(Deserialize)]
pub struct Plan {
    #[serde(default)]
    resource_changes: Vec<ResourceChange>,
    #[serde(default)]
    variables: Value,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: String,
    mode: String,
    #[serde(rename = "type")]
    resource_type: String,
    name: String,
    change: Change,
}

#[derive(Deserialize)]
struct Change {
    actions: Vec<String>,
}

impl ResourceChange {
    fn has_action(&self, action: &str) -> bool {
        self.change.actions.iter().any(|candidate| candidate == action)
    }

    /// Returns what happens to an existing resource, or `None` if it stays intact.
    fn describe_effect(&self) -> Option<&'static str> {
        match (self.has_action("update"), self.has_action("delete"), self.has_action("create")) {
            (true, _, _) => Some("updated"),
            (_, true, true) => Some("replaced"),
            (_, true, false) => Some("deleted"),
            (false, false, _) => None,
        }
    }
}

impl Plan {
    fn iter_changes(&self) -> impl Iterator<Item = &ResourceChange> {
        self.resource_changes.iter().filter(|change| change.mode == "managed" && !change.has_action("no-op"))
    }

    pub fn changes_resource_type(&self, resource_type: &str) -> bool {
        self.iter_changes().any(|change| change.resource_type == resource_type)
    }

    /// Returns whether `approved` changes every resource that this plan changes.
    pub fn is_subset_of(&self, approved: &Self) -> bool {
        self.iter_changes().all(|change| approved.iter_changes().any(|other| other.address == change.address))
    }

    pub fn has_alert_emails(&self) -> bool {
        self.variables["alert_emails"]["value"].as_array().is_none_or(|emails| !emails.is_empty())
    }

    /// Fails if a kept resource outside `allowed_addresses` would be updated, replaced or deleted.
    pub fn check_kept_resources(&self, allowed_addresses: &[String]) -> Result<()> {
        let kept_changes = self.iter_changes().filter(|change| is_kept(&change.name));
        let protected: Vec<_> = kept_changes
            .filter_map(|change| Some((normalize_address(&change.address), change.describe_effect()?)))
            .collect();
        let violations: String = protected
            .iter()
            .filter(|(address, _)| allowed_addresses.iter().all(|allowed| normalize_address(allowed) != *address))
            .map(|(address, effect)| format!("  {address} would be {effect}\n"))
            .collect();
        if violations.is_empty() {
            return Ok(());
        }
        let addresses = protected.iter().map(|(address, _)| address.as_str()).collect::<Vec<_>>().join(",");
        Err(Error::Retryable(format!(
            "the plan was not applied. It changes resources that contain data or are shared:\n{violations}If you intend \
             these changes, run the command again with this flag (ALLOW_CHANGES for make):\n  --allow-changes {}",
            shell_words::quote(&addresses)
        )))
    }
}

/// Removes the quotes around instance keys, so that an address is easy to type in a shell.
fn normalize_address(address: &str) -> String {
    address.trim().replace('"', "")
}
