//! Locates the function binaries, and checks that they can start on the clouds' hosts.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use object::LittleEndian;
use object::elf::{EM_X86_64, FileHeader64};
use object::read::elf::FileHeader;
use snowchute_core::{Error, Result};

use super::filesystem::build_io_error;

#[derive(clap::Args)]
pub struct BinaryArgs {
    /// Directory with the Linux x86-64 function binaries [default: the directory of this executable]
    #[arg(long, value_name = "DIRECTORY")]
    bin_dir: Option<PathBuf>,
    /// Newest glibc version that a function binary may need. The default is available on all three clouds
    #[arg(long, value_name = "VERSION", default_value = "2.28")]
    max_glibc: GlibcVersion,
}

impl BinaryArgs {
    /// Reads the executable of `function`, which must be a script or a Linux x86-64 binary within `--max-glibc`.
    pub fn read_executable(&self, function: &str) -> Result<Vec<u8>> {
        let path = self.resolve_directory()?.join(function);
        let data = std::fs::read(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::Config(format!(
                "{} is missing. The wheel and the archive include the function binaries, but `cargo install` does not: \
                 pass --bin-dir with an unpacked archive of version {}, or run `make deploy` in a checkout",
                path.display(),
                env!("CARGO_PKG_VERSION"),
            )),
            _ => build_io_error("read", &path, error),
        })?;
        if !data.starts_with(b"#!") {
            check_elf(&data, &self.max_glibc)
                .map_err(|reason| Error::Config(format!("{} {reason}", path.display())))?;
        }
        Ok(data)
    }

    fn resolve_directory(&self) -> Result<PathBuf> {
        if let Some(directory) = &self.bin_dir {
            return Ok(directory.clone());
        }
        // Installers such as pipx put only a symbolic link on PATH.
        let executable = std::env::current_exe().and_then(std::fs::canonicalize);
        let executable = executable.map_err(|error| Error::from_source("cannot locate this executable", error))?;
        Ok(executable.parent().map(Path::to_owned).unwrap_or_default())
    }
}

/// The error is the rest of a sentence whose subject is the file.
fn check_elf(data: &[u8], max_glibc: &GlibcVersion) -> Result<(), String> {
    let header = FileHeader64::<LittleEndian>::parse(data)
        .ok()
        .filter(|header| header.is_little_endian() && header.e_machine(LittleEndian) == EM_X86_64)
        .ok_or("is not a Linux x86-64 executable")?;
    match find_required_glibc(header, data).map_err(|error| format!("is truncated or corrupt: {error}"))? {
        Some(required) if required > *max_glibc => Err(format!(
            "needs glibc {required}, above the limit of {max_glibc}, so it may not start. Use the binaries of a wheel or \
             an archive, or pass --max-glibc {required} (MAX_GLIBC for make) if the host has that version"
        )),
        _ => Ok(()),
    }
}

/// Returns the highest `GLIBC_` version requirement, or `None` for a static binary.
fn find_required_glibc(header: &FileHeader64<LittleEndian>, data: &[u8]) -> object::Result<Option<GlibcVersion>> {
    let sections = header.sections(LittleEndian, data)?;
    let Some((mut libraries, string_table_index)) = sections.gnu_verneed(LittleEndian, data)? else { return Ok(None) };
    let strings = sections.strings(LittleEndian, data, string_table_index)?;
    let mut highest = None;
    while let Some((_, mut requirements)) = libraries.next()? {
        while let Some(requirement) = requirements.next()? {
            let name = String::from_utf8_lossy(requirement.name(LittleEndian, strings)?);
            highest = highest.max(name.strip_prefix("GLIBC_").and_then(|version| version.parse().ok()));
        }
    }
    Ok(highest)
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct GlibcVersion(Vec<u32>);

impl FromStr for GlibcVersion {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split('.').map(str::parse).collect::<Result<_, _>>().map(Self).map_err(|_| "expected a version like 2.34")
    }
}

impl fmt::Display for GlibcVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}
