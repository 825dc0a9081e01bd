//! Extracts one archive: writes its members, deletes stale ones, and then writes the marker.

use std::collections::HashSet;

use snowchute_config::object_keys::format_marker_key;
use snowchute_config::{Pipeline, hash_parts};
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::receipts::Receipt;
use snowchute_core::storage::{BlockingReadContext, Bucket};
use snowchute_core::{Error, ObjectVersion, Project, Result, RetryPolicy};
use snowchute_model::Input;

use crate::marker::{ExtractedMember, ExtractionMarker};
use crate::writer::MemberWriter;

pub struct Extraction<'a> {
    pub project: &'a Project,
    pub pipeline: &'a Pipeline,
    pub destination: &'a Bucket,
}

impl Extraction<'_> {
    pub async fn process_archive(&self, source: ObjectVersion) -> Result<AttemptOutcome> {
        if !self.pipeline.is_recent(source.time) {
            return Ok(AttemptOutcome::SourceChanged);
        }
        self.check_prefix_conflict(&source.key).await?;
        let mut result = self.extract_version(&source).await;
        // A newer version may have been extracted concurrently, and its members overwritten by this extraction.
        let mut extracted = source.clone();
        while let Some(newer) = self.project.get_source_bucket(self.pipeline).head_object(&source.key).await?
            && newer.compute_id() != extracted.compute_id()
        {
            result = match self.extract_version(&newer).await {
                Err(error) if error.get_retry_policy() == RetryPolicy::Automatic => return Err(error),
                _ => Err(Error::SourceChanged(source.key.clone())),
            };
            extracted = newer;
        }
        result.map(AttemptOutcome::Done)
    }

    /// Refuses `key` if it is under another archive's prefix, as `a.zip/b.zip` is under `a.zip`, because their members
    /// could have the same keys.
    async fn check_prefix_conflict(&self, key: &str) -> Result<()> {
        let is_extracted_here = |prefix: &str| {
            let mut pipelines = self.project.config.pipelines.values();
            pipelines.any(|other| {
                other.get_extract_location() == self.pipeline.get_extract_location() && other.matches_key(prefix)
            })
        };
        for (slash_index, _) in key.match_indices('/') {
            let prefix = &key[..slash_index];
            if is_extracted_here(prefix)
                && self.project.get_source_bucket(self.pipeline).head_object(prefix).await?.is_some()
            {
                return Err(Error::new_refusal(format!(
                    "{key}: its members would be written among those of {prefix}; rename one of the two"
                )));
            }
        }
        Ok(())
    }

    /// Returns the work bucket key of an [`ExtractionMarker`] that lists the members which may exist while the archive
    /// has no marker. Without it, a partially failed extraction would leave members that no later version deletes.
    fn get_unfinished_key(&self, source: &ObjectVersion) -> String {
        let hash = hash_parts(&[&self.pipeline.format_extract_location(), &self.pipeline.name, &source.key]);
        format!("receipts/v1/extracting/{hash}.json")
    }

    async fn extract_version(&self, source: &ObjectVersion) -> Result<Receipt> {
        let marker_key = format_marker_key(&source.key, &self.pipeline.name);
        let (work_bucket, unfinished_key) = (&self.project.work_bucket, self.get_unfinished_key(source));
        let (marker_json, unfinished_json) =
            tokio::try_join!(self.destination.get_object(&marker_key), work_bucket.get_object(&unfinished_key))?;
        let previous_lists = marker_json.iter().chain(&unfinished_json);
        let parse_members = |json: &[u8]| serde_json::from_slice::<ExtractionMarker>(json).unwrap_or_default().members;
        let mut previous_marker = ExtractionMarker::default();
        add_members(&mut previous_marker, previous_lists.flat_map(|json| parse_members(json)));
        if marker_json.is_some() {
            work_bucket.put_json(&unfinished_key, &previous_marker).await?;
        }
        let read_context = BlockingReadContext::default();
        let blob = read_context.open_source(self.project.get_source_bucket(self.pipeline), source);
        let input =
            Input { name: source.name.clone(), source: source.name.as_str().into(), captures: Vec::new(), blob };
        let options = self.pipeline.build_archive_options(self.project.read_archive_secrets(self.pipeline).await?);
        let writer =
            MemberWriter::new(self.destination, &source.key, marker_json.is_some().then(|| marker_key.clone()));
        let (sender, receiver) = std::sync::mpsc::channel();
        let write_members = move || {
            let (members, result) = writer.write_members(&input, &options);
            drop(sender.send(members));
            result
        };
        let result = read_context.run_blocking(write_members).await;
        let members = receiver.try_recv().unwrap_or_default();
        let skipped = match result {
            Ok(skipped) => skipped,
            Err(error) if members.is_empty() => return Err(error),
            Err(error) => {
                add_members(&mut previous_marker, members);
                return work_bucket.put_json(&unfinished_key, &previous_marker).await.and(Err(error));
            }
        };

        let marker = ExtractionMarker { source: source.name.clone(), version: source.version.clone(), members };
        let current: HashSet<&str> = marker.members.iter().map(|member| member.path.as_str()).collect();
        let stale = previous_marker.members.iter().filter(|member| !current.contains(member.path.as_str()));
        let stale: Vec<String> = stale.map(|member| format!("{}/{}", source.key, member.path)).collect();
        self.destination.delete_objects(stale).await?;
        self.destination.put_json(&marker_key, &marker).await?;
        if marker_json.is_some() || unfinished_json.is_some() {
            work_bucket.delete_object(&unfinished_key).await?;
        }

        let (pipeline, members) = (&self.pipeline.name, marker.members.len() as u64);
        let bytes: u64 = marker.members.iter().map(|member| member.size).sum();
        tracing::info!(
            event = "archive_extracted",
            pipeline,
            source = source.name,
            members,
            bytes,
            skipped,
            "extracted"
        );
        let notes = skipped.map(|note| format!("{}: {note}", source.name)).into_iter().collect();
        Ok(Receipt { read_count: members, notes, ..Receipt::from_source_name(&source.name) })
    }
}

fn add_members(marker: &mut ExtractionMarker, members: impl IntoIterator<Item = ExtractedMember>) {
    marker.members.extend(members);
    marker.members.sort_by(|left, right| left.path.cmp(&right.path));
    marker.members.dedup_by(|left, right| left.path == right.path);
}
