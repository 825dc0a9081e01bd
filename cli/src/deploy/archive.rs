//! Builds reproducible archives, so that an unchanged function is not redeployed.

use std::io::{self, Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipWriter};

pub struct Member {
    name: String,
    data: Vec<u8>,
    mode: u32,
}

impl Member {
    pub fn new_file(name: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), data: data.into(), mode: 0o644 }
    }

    pub fn new_executable(name: impl Into<String>, data: Vec<u8>) -> Self {
        Self { name: name.into(), data, mode: 0o755 }
    }
}

pub fn build_zip(members: &[Member]) -> io::Result<Vec<u8>> {
    // Hosts apply the executable bit only if the creating system is Unix.
    let options = SimpleFileOptions::DEFAULT
        .system(System::Unix)
        .last_modified_time(DateTime::DEFAULT)
        .compression_method(CompressionMethod::Deflated);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for member in members {
        archive.start_file(&member.name, options.unix_permissions(member.mode))?;
        archive.write_all(&member.data)?;
    }
    Ok(archive.finish()?.into_inner())
}

pub fn build_tar_gz(members: &[Member]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for member in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(member.data.len() as u64);
        header.set_mode(member.mode);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, &member.name, member.data.as_slice())?;
    }
    archive.into_inner()?.finish()
}
