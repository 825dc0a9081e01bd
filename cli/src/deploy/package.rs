//! Packages each required function with the config, in the archive format of its cloud.

use snowchute_config::FILE_NAME;
use snowchute_core::{Cloud, Result};

use super::archive::{Member, build_tar_gz, build_zip};
use super::azure_app::generate_host_files;
use super::binaries::BinaryArgs;
use super::deployment::Deployment;
use super::filesystem::{build_io_error, remove_path, write_file};
use super::spec::{Function, Spec};

/// Replaces the package directory. It is left unchanged if a binary is missing or incompatible.
pub fn write_packages(deployment: &Deployment, spec: &Spec, config_text: &str, binaries: &BinaryArgs) -> Result<()> {
    let executables = spec.functions.keys().map(|name| binaries.read_executable(name)).collect::<Result<Vec<_>>>()?;
    let output_directory = deployment.get_package_directory();
    remove_path(&output_directory)?;
    for ((name, function), executable) in spec.functions.iter().zip(executables) {
        let members = list_members(deployment.cloud, name, function, executable, config_text);
        let (extension, archive) = match deployment.cloud {
            Cloud::Gcp => ("tar.gz", build_tar_gz(&members)),
            Cloud::Azure | Cloud::Aws => ("zip", build_zip(&members)),
        };
        let path = output_directory.join(format!("{name}.{extension}"));
        write_file(&path, archive.map_err(|error| build_io_error("build", &path, error))?)?;
    }
    write_file(&deployment.get_spec_path(), format!("{:#}\n", spec.json))
}

fn list_members(cloud: Cloud, name: &str, function: &Function, executable: Vec<u8>, config_text: &str) -> Vec<Member> {
    let (directory, executable_name) = match cloud {
        Cloud::Gcp => ("app/", name),
        Cloud::Azure => ("", name),
        Cloud::Aws => ("", "bootstrap"),
    };
    let mut members = vec![
        Member::new_executable(format!("{directory}{executable_name}"), executable),
        Member::new_file(format!("{directory}{FILE_NAME}"), config_text),
    ];
    if cloud == Cloud::Azure {
        members.extend(generate_host_files(name, function));
    }
    members
}
