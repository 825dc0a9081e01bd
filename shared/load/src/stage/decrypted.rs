//! Names the staged Parquet of an encrypted source, so that the files of a crashed attempt can be found and deleted.

use snowchute_config::Pipeline;
use snowchute_core::{ObjectVersion, hash_parts};

/// Returns the key segment under which every attempt to load `source` with `pipeline` stages its files, or `None` if
/// `pipeline` does not decrypt. The attempt that finishes the load deletes everything under it.
pub fn format_decrypted_directory(pipeline: &Pipeline, source: &ObjectVersion) -> Option<String> {
    let table = pipeline.table.as_ref().map_or("", |table| table.as_str());
    pipeline
        .is_encrypted()
        .then(|| format!("decrypted/{}/", hash_parts(&[&pipeline.name, table, &source.compute_id()])))
}
