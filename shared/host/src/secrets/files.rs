//! The default store, which keeps each secret in a file under the project directory.

use std::fs::DirBuilder;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use chrono::TimeDelta;
use snowchute_core::{Error, Secret, hash_parts};
use tempfile::NamedTempFile;

use super::store::SecretStore;
use crate::cloud::CloudError;
use crate::environment::Environment;

/// A file overrides only the environment variable value that it was written to replace. A rotated token therefore takes
/// precedence over the one still in the shell, and the user can supply a new one by changing the variable.
#[derive(Clone)]
pub struct FileStore {
    environment: Environment,
    directory: PathBuf,
}

impl FileStore {
    pub fn new(environment: &Environment, root: &Path) -> Self {
        Self { environment: environment.clone(), directory: root.join(".snowchute").join("secrets") }
    }

    /// Returns the path of the empty file which records that the current value of the variable `name` was replaced.
    fn get_replacement_marker_path(&self, name: &str) -> Option<PathBuf> {
        // The name has too few bits of the hash to confirm a guess from a directory listing.
        let build_path = |value| self.directory.join(format!("{name}.replaces-{}", &hash_parts(&[name, value])[..6]));
        self.environment.get_variable(name).map(build_path)
    }

    fn replace_secret_file(&self, name: &str, value: &Secret) -> io::Result<()> {
        let mut directory_builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut directory_builder, 0o700);
        directory_builder.recursive(true).create(&self.directory)?;
        // The project is usually a Git repository, and only `snowchute init` excludes the parent directory from it.
        std::fs::write(self.directory.join(".gitignore"), "*\n")?;
        // The temporary file has mode 0600. Its rename is atomic, so no reader or crash can expose a partial token.
        let mut temp_file = NamedTempFile::new_in(&self.directory)?;
        temp_file.write_all(value.expose_secret().as_bytes())?;
        temp_file.as_file().sync_all()?;
        temp_file.persist(self.directory.join(name))?;
        if let Some(marker_path) = self.get_replacement_marker_path(name) {
            NamedTempFile::new_in(&self.directory)?.persist(marker_path)?;
        }
        Ok(())
    }
}

#[async_trait]
impl SecretStore for FileStore {
    fn describe_location(&self, name: &str) -> String {
        format!("the file {}", self.directory.join(name).display())
    }

    fn get_cache_ttl(&self) -> TimeDelta {
        TimeDelta::zero()
    }

    async fn read_secret(&self, name: &str) -> Result<String, CloudError> {
        if self.get_replacement_marker_path(name).is_some_and(|marker_path| !marker_path.exists()) {
            return Err(CloudError::NotFound("the environment variable has not been replaced".to_owned()));
        }
        tokio::fs::read_to_string(self.directory.join(name)).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => CloudError::NotFound(error.to_string()),
            _ => error.into(),
        })
    }

    async fn write_secret(&self, name: &str, value: &Secret) -> Result<(), CloudError> {
        let (store, name, value) = (self.clone(), name.to_owned(), value.clone());
        let task = tokio::task::spawn_blocking(move || store.replace_secret_file(&name, &value));
        Ok(task.await.map_err(|_| Error::Cancelled)??)
    }
}
