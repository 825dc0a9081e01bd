//! Writes the embedded Terraform code into the user's repository, as ordinary files.

use std::path::Path;

use include_dir::{Dir, DirEntry, include_dir};
use serde_json::json;
use snowchute_core::{Cloud, Error, Result};

use super::deployment::Deployment;
use super::filesystem::{read_text, remove_path, write_file};
use super::managed_files::{FileMap, MANIFEST_NAME, SyncReport, sync_directory};
use super::spec::Spec;
use crate::console::format_count;

static MODULES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../infra/modules");
static GCP_ROOT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../infra/gcp");
static AZURE_ROOT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../infra/azure");
static AWS_ROOT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../infra/aws");
const COMMON_VARIABLES: &str = include_str!("../../../infra/variables/common.hcl");
const SNOWFLAKE_VARIABLES: &str = include_str!("../../../infra/variables/snowflake.hcl");

/// An allowlist, so that state, packages and files with secrets are not committed by accident.
const GITIGNORE_LINES: [&str; 7] = [
    "/*",
    "!/.gitignore",
    "!/.terraform.lock.hcl",
    "!/.snowchute-manifest.json",
    "!/terraform.tfvars",
    "!/*.tf",
    "!/*.tf.new",
];

/// Writes the root module, the modules that it calls and the spec's variables. Fails if the user edited a file that this
/// version changes too.
pub fn write_terraform_files(deployment: &Deployment, spec: &Spec) -> Result<()> {
    let (cloud, root_directory) = (deployment.get_cloud_name(), deployment.get_root_directory());
    let modules_directory = deployment.parent_directory.join("modules");
    remove_checkout_links(&root_directory, &modules_directory, cloud)?;
    if !root_directory.join(MANIFEST_NAME).exists() {
        write_gitignore_files(&root_directory, &deployment.parent_directory)?;
    }

    let mut report = SyncReport::default();
    for module in ["deployment", cloud, "snowflake", &format!("snowflake-{cloud}")] {
        let files = MODULES.get_dir(module).map(|directory| list_files(directory, cloud)).unwrap_or_default();
        sync_directory(&modules_directory.join(module), &files, &mut report)?;
    }
    let embedded_root = match deployment.cloud {
        Cloud::Gcp => &GCP_ROOT,
        Cloud::Azure => &AZURE_ROOT,
        Cloud::Aws => &AWS_ROOT,
    };
    let mut root_files = list_files(embedded_root, cloud);
    root_files.retain(|name, _| !name.contains('/') && (name != "snowflake.tf" || spec.has_snowflake()));
    sync_directory(&root_directory, &root_files, &mut report)?;

    let variables = json!({ "deployment": spec.json, "package_dir": Deployment::PACKAGE_DIRECTORY_NAME });
    write_file(&root_directory.join("snowchute.auto.tfvars.json"), format!("{variables:#}\n"))?;
    print_report(&report, &deployment.parent_directory)
}

fn print_report(report: &SyncReport, directory: &Path) -> Result<()> {
    if report.changed_count > 0 {
        print_line!("Updated {} in {}.", format_count(report.changed_count, "Terraform file"), directory.display());
    }
    for path in &report.edited_paths {
        print_line!("Kept your edits to {}.", path.display());
    }
    match report.conflicts.is_empty() {
        true => Ok(()),
        false => Err(Error::Retryable(format!(
            "nothing was deployed, because snowchute has changed Terraform files that you edited:\n  {}\nTo discard your \
             edits to a file, delete that file",
            report.conflicts.join("\n  ")
        ))),
    }
}

/// Returns the files in `directory` and its subdirectories, by their path relative to it.
fn list_files(directory: &Dir, cloud: &str) -> FileMap {
    let mut files = FileMap::new();
    for entry in directory.entries() {
        let name = entry.path().file_name().unwrap_or_default().to_string_lossy();
        match entry {
            DirEntry::Dir(child) => {
                files.extend(list_files(child, cloud).into_iter().map(|(path, text)| (format!("{name}/{path}"), text)));
            }
            DirEntry::File(file) if name.ends_with(".tf") || name.ends_with(".sh") => {
                let text = resolve_link(&name, cloud).or(file.contents_utf8()).unwrap_or_default();
                files.insert(name.into_owned(), text.replace("\r\n", "\n"));
            }
            DirEntry::File(_) => {}
        }
    }
    files
}

/// Returns the target's text if `file_name` is a symbolic link in `infra/`. On Windows, Git may check out a link as a
/// file that contains only the target's path.
fn resolve_link(file_name: &str, cloud: &str) -> Option<&'static str> {
    match file_name {
        "variables_common.tf" => Some(COMMON_VARIABLES),
        "variables_snowflake.tf" => Some(SNOWFLAKE_VARIABLES),
        "variables_module.tf" => MODULES.get_file(format!("{cloud}/variables.tf"))?.contents_utf8(),
        _ => None,
    }
}

/// Deletes the symbolic links into a checkout's `infra/` that version 0.1.0 created. Their targets are not changed.
fn remove_checkout_links(root_directory: &Path, modules_directory: &Path, cloud: &str) -> Result<()> {
    let root_paths = std::fs::read_dir(root_directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_root_file = |target: &Path| target.parent().is_some_and(|parent| parent.ends_with(format!("infra/{cloud}")));
    for path in root_paths.filter(|path| path.read_link().is_ok_and(|target| is_root_file(&target))) {
        remove_path(&path)?;
    }
    if let Some(target) = modules_directory.read_link().ok().filter(|target| target.ends_with("infra/modules")) {
        remove_path(modules_directory)?;
        print_line!(
            "Replaced the links to {} with this version's Terraform files. Edits in that checkout no longer apply.",
            target.with_file_name("").display()
        );
    }
    Ok(())
}

/// Adds the missing lines to the root's `.gitignore`, and stops ignoring `modules`, which was a link in version 0.1.0.
fn write_gitignore_files(root_directory: &Path, parent_directory: &Path) -> Result<()> {
    let root_path = root_directory.join(".gitignore");
    let text = read_text(&root_path)?.unwrap_or_default();
    let missing_lines = GITIGNORE_LINES.into_iter().filter(|line| text.lines().all(|existing| existing != *line));
    write_file(&root_path, join_lines(text.lines().chain(missing_lines)))?;

    let parent_path = parent_directory.join(".gitignore");
    let text = join_lines(read_text(&parent_path)?.unwrap_or_default().lines().filter(|line| *line != "/modules"));
    if text.is_empty() { remove_path(&parent_path) } else { write_file(&parent_path, text) }
}

fn join_lines<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.map(|line| format!("{line}\n")).collect()
}
