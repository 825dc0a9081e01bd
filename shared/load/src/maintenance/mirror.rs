//! Deletes the copies of SFTP files, for `retention` and `unload`.

use chrono::{DateTime, Utc};
use snowchute_config::{Pipeline, SftpSource};
use snowchute_core::Result;
use snowchute_core::storage::{Mirror, MirrorEntry};

use super::readers::is_source_needed;
use crate::context::LoadContext;
use crate::ledger::LedgerEntry;

/// Deletes the copies that are older than the `retention` of every pipeline that reads them.
pub async fn expire_copies(context: &LoadContext, source: &SftpSource) -> Result<()> {
    let mirror = Mirror::new(&context.project.work_bucket, &source.mirror_id);
    let get_cutoff = |reader: &Pipeline| {
        reader.retention.map_or(DateTime::<Utc>::MIN_UTC, |retention| context.get_time() - retention.0)
    };
    for (name, entry) in mirror.list_entries(source.glob.get_directory_prefix()).await? {
        let is_expired = || iter_readers(context, source, &name).all(|reader| entry.stored_at < get_cutoff(reader));
        if source.glob.matches_path(&name) && is_expired() {
            delete_unless_pending(context, source, &mirror, &entry).await?;
        }
    }
    Ok(())
}

/// Deletes the copy that `load` was read from. Call it after the load's `unloaded` receipt is written.
pub async fn delete_unloaded_copy(context: &LoadContext, source: &SftpSource, load: &LedgerEntry) -> Result<()> {
    let mirror = Mirror::new(&context.project.work_bucket, &source.mirror_id);
    match mirror.find_entry(&load.source_name).await? {
        Some(entry) if entry.version.compute_version_hash() == load.version_hash => {
            delete_unless_pending(context, source, &mirror, &entry).await
        }
        _ => Ok(()),
    }
}

/// The server may no longer have the file, so a copy is retained until every table has loaded or unloaded it.
async fn delete_unless_pending(
    context: &LoadContext,
    source: &SftpSource,
    mirror: &Mirror,
    entry: &MirrorEntry,
) -> Result<()> {
    if entry.is_deleted {
        return Ok(());
    }
    let (version, version_hash) = (&entry.version, entry.version.compute_version_hash());
    for reader in iter_readers(context, source, &version.name) {
        if reader.is_recent(version.get_modified_time())
            && is_source_needed(context, reader, &version.name, &version_hash).await?
        {
            return Ok(());
        }
    }
    mirror.delete_copy(entry).await
}

/// Iterates over the pipelines that read the file called `name` from the mirror of `source`.
fn iter_readers<'a>(
    context: &'a LoadContext,
    source: &'a SftpSource,
    name: &'a str,
) -> impl Iterator<Item = &'a Pipeline> {
    let is_reader = move |other: &SftpSource| other.mirror_id == source.mirror_id && other.glob.matches_path(name);
    context.project.config.pipelines.values().filter(move |pipeline| pipeline.get_sftp().is_some_and(is_reader))
}
