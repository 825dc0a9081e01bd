//! The life cycle of the stage's files: upload, removal after the plan, and removal after a crash.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;
use snowchute_config as config;
use snowchute_config::object_keys::STAGING_PREFIX;
use snowchute_core::retry::parse_http_date;
use snowchute_core::{Project, hash_parts};
use tokio::sync::OnceCell;

use super::journal::{Journal, JournalEntry, is_directory_name, is_staged_file_key};
use super::provisioning::{Provisioner, SETUP_CONTEXT, SETUP_TAG};
use super::upload::DirectoryUploader;
use crate::dialect::Namespace;
use crate::error::{ErrorDetail, Result, WarehouseError};
use crate::quote::Ident;
use crate::snowflake::client::Client;
use crate::snowflake::lexer::parse_quoted_name;
use crate::snowflake::render::render_request;
use crate::snowflake::session::Session;
use crate::snowflake::transport::{ContextField, Transport};
use crate::statement::{AssertionKind, Statement};

/// The age from which a file is removed without knowing whether its process has ended, as for another machine's.
const MAX_FILE_AGE: TimeDelta = TimeDelta::days(1);

pub struct InternalStage {
    project: Arc<Project>,
    client: Arc<Client>,
    session: Arc<Session>,
    transport: Arc<dyn Transport>,
    provisioner: Provisioner,
    work_directory: PathBuf,
    journal: Journal,
    is_prepared: OnceCell<()>,
    /// The uploads of plans that their callers retry, by the keys of their files.
    retained_uploads: Mutex<HashMap<Vec<String>, JournalEntry>>,
}

impl InternalStage {
    /// Sends no request. `session` runs `PUT`, and `transport` runs all other statements.
    pub fn new(
        config: &config::Snowflake,
        project: &Arc<Project>,
        work_directory: &Path,
        client: Arc<Client>,
        session: Arc<Session>,
        transport: Arc<dyn Transport>,
    ) -> Self {
        let provisioner = Provisioner::new(transport.clone(), config);
        let stage_id = &hash_parts(&[&config.format_base_url(), provisioner.quote_stage().as_sql()])[..16];
        Self {
            project: project.clone(),
            client,
            session,
            transport,
            provisioner,
            work_directory: work_directory.to_owned(),
            journal: Journal { path: work_directory.join("uploads").join(stage_id) },
            is_prepared: OnceCell::new(),
            retained_uploads: Mutex::default(),
        }
    }

    /// Creates the schema of `table`, the ledger schema and the stage, unless they exist.
    pub async fn prepare_schemas(&self, table: &Ident) -> Result<()> {
        if let [database, schema, _] = &parse_quoted_name(table.as_sql())[..] {
            self.provisioner.prepare_table_schemas(database, schema).await?;
        }
        self.prepare_stage().await
    }

    /// Uploads the files that `plan` copies, runs it, and removes them. `namespace` must name this stage.
    pub async fn execute_plan(&self, namespace: &Namespace, plan: &[Statement], tag: &str) -> Result<()> {
        let copies = plan.iter().filter_map(|statement| match statement {
            Statement::Copy(copy) => Some(&copy.files),
            _ => None,
        });
        let keys = Vec::from_iter(BTreeSet::from_iter(copies.flatten().map(|file| file.key.clone())));
        if keys.is_empty() {
            return self.run_plan(namespace, plan, tag).await;
        }
        let retained_upload = self.retained_uploads.lock().remove(&keys);
        let upload = match retained_upload {
            Some(upload) => upload,
            None => self.upload_files(keys, tag).await?,
        };
        let result = self.run_plan(namespace, &relocate_files(plan, &upload.directory), tag).await;
        match &result {
            Err(WarehouseError::Assertion(AssertionKind::Snapshot) | WarehouseError::LockTimeout(_)) => {
                self.retained_uploads.lock().insert(upload.keys.clone(), upload);
            }
            // The removal would fail too, so the next process does it.
            Err(WarehouseError::Unavailable(_)) => {}
            _ => self.remove_upload(upload).await,
        }
        result
    }

    async fn run_plan(&self, namespace: &Namespace, plan: &[Statement], tag: &str) -> Result<()> {
        match self.transport.run_statements(&ContextField::ALL, &render_request(namespace, plan), tag).await {
            Err(error) => Err(self.provisioner.explain_privilege_error(error).await),
            Ok(()) => Ok(()),
        }
    }

    async fn upload_files(&self, keys: Vec<String>, tag: &str) -> Result<JournalEntry> {
        self.prepare_stage().await?;
        let paths = keys.iter().map(|key| self.work_directory.join(key)).collect();
        let upload = self.journal.create_entry(keys).map_err(|error| {
            let context = format_args!("cannot write to {}", self.journal.path.display());
            WarehouseError::Unavailable(ErrorDetail::from_source(context, error))
        })?;
        let (client, session, clock) = (&*self.client, &*self.session, &self.project.clock);
        let uploader =
            DirectoryUploader { client, session, clock, stage_path: self.format_stage_path(&upload.directory), tag };
        match uploader.upload_files(paths).await {
            Ok(()) => Ok(upload),
            Err(error) => Err(self.provisioner.explain_stage_error(error).await),
        }
    }

    /// Creates the stage if it is missing, and removes the files that earlier processes left. It runs once.
    async fn prepare_stage(&self) -> Result<()> {
        let prepare = || async {
            let sql = format!("LIST @{}", self.provisioner.quote_stage());
            match self.transport.query_named_columns(SETUP_CONTEXT, &sql, SETUP_TAG, ["name", "last_modified"]).await {
                Ok(files) => self.remove_expired_files(&files).await,
                Err(WarehouseError::NotFound(_)) => self.provisioner.create_stage().await?,
                Err(error) => return Err(self.provisioner.explain_stage_error(error).await),
            }
            // If the plan of an abandoned upload is still running, it fails on the missing file and rolls back.
            for upload in self.journal.claim_abandoned_entries() {
                let keys = upload.keys.iter().filter(|key| key.starts_with(STAGING_PREFIX)).cloned();
                let _ = self.project.work_bucket.delete_objects(Vec::from_iter(keys)).await;
                self.remove_upload(upload).await;
            }
            Ok(())
        };
        self.is_prepared.get_or_try_init(prepare).await.copied()
    }

    /// Removes the directories among `stage_files`, and the local staged files, that are older than `MAX_FILE_AGE`.
    async fn remove_expired_files(&self, stage_files: &[[String; 2]]) {
        let (work_bucket, now) = (&self.project.work_bucket, self.project.clock.get_time());
        let mut modification_times = BTreeMap::<&str, DateTime<Utc>>::new();
        for [path, last_modified] in stage_files {
            if let Some(directory) = path.rsplit('/').nth(1).filter(|name| is_directory_name(name)) {
                let latest_time = modification_times.entry(directory).or_default();
                *latest_time = parse_http_date(last_modified).unwrap_or(now).max(*latest_time);
            }
        }
        modification_times.retain(|_, time| now - *time > MAX_FILE_AGE);
        for directory in modification_times.keys() {
            self.remove_directory(directory).await;
        }
        // A local file that cannot be listed or deleted is left to the next process.
        let mut local_files = work_bucket.list_objects(STAGING_PREFIX).await.unwrap_or_default();
        // `storage.work` may be an existing directory, whose `staging/` also contains the user's files.
        local_files.retain(|file| now - file.time > MAX_FILE_AGE && is_staged_file_key(&file.key));
        let _ = work_bucket.delete_objects(Vec::from_iter(local_files.into_iter().map(|file| file.key))).await;
    }

    async fn remove_upload(&self, upload: JournalEntry) {
        if self.remove_directory(&upload.directory).await {
            upload.delete_entry();
        }
    }

    /// Returns whether `directory` was removed. A failure is only logged, because a later process repeats the removal.
    async fn remove_directory(&self, directory: &str) -> bool {
        let sql = format!("REMOVE {}", self.format_stage_path(directory));
        let result = self.transport.run_statements(SETUP_CONTEXT, &[sql], SETUP_TAG).await;
        result
            .inspect_err(|error| tracing::warn!("cannot remove uploaded files, so a later load does: {error}"))
            .is_ok()
    }

    fn format_stage_path(&self, directory: &str) -> String {
        format!("@{}/{directory}/", self.provisioner.quote_stage())
    }
}

/// Returns `plan` with each file's key replaced by its path in `directory` of the stage.
fn relocate_files(plan: &[Statement], directory: &str) -> Vec<Statement> {
    let mut plan = plan.to_vec();
    for statement in &mut plan {
        let Statement::Copy(copy) = statement else { continue };
        for file in &mut copy.files {
            file.key = format!("{directory}/{}", file.key.rsplit('/').next().unwrap_or_default());
        }
    }
    plan
}
