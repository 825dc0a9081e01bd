//! Rejects a config that would trigger itself, load a file twice, or extract two archives to one location.
//!
//! Globs are intersected exactly. The content of an archive is unknown, so it is assumed to contain every path that
//! `members` matches, in any directory.

use std::cmp::Reverse;
use std::path::Path;

use snowchute_model::{Pattern, Token};

use super::glob_intersection::PathSet;
use crate::config::Config;
use crate::error::ValidationError;
use crate::location::Location;
use crate::pipeline::Pipeline;

/// The paths that a `files` pipeline reads and writes. Each path starts with its bucket's location, because locations
/// can be nested.
struct PipelinePaths<'a> {
    pipeline: &'a Pipeline,
    files: &'a Pattern,
    landing: Location,
    input_paths: PathSet,
    extract_to: Option<Location>,
}

impl PipelinePaths<'_> {
    fn get_member_tokens(&self) -> &[Token] {
        self.pipeline.reader.archive.members.as_ref().map_or(&[Token::Star], Pattern::get_tokens)
    }

    /// Returns the directories that the pipeline's archives would be extracted to under `location`.
    fn build_directory_paths(&self, location: &Location) -> PathSet {
        build_prefix_paths(location).append_glob(self.files.get_tokens())
    }

    /// Returns the paths that the archives' members would be extracted to under `location`.
    fn build_member_paths(&self, location: &Location) -> PathSet {
        let members = self.get_member_tokens();
        self.build_directory_paths(location).append_literal("/").append_glob(&[Token::Directories]).append_glob(members)
    }

    /// Returns a path that this pipeline can write and `other` would read.
    fn find_output_read_by(&self, other: &Self) -> Option<String> {
        self.build_member_paths(self.extract_to.as_ref()?).find_common_path(&other.input_paths)
    }

    fn strip_landing_prefix<'p>(&self, path: &'p str) -> &'p str {
        path.strip_prefix(&format_path_prefix(&self.landing)).unwrap_or(path)
    }

    fn report_conflict(&self, option: &str, message: impl Into<String>) -> Result<(), ValidationError> {
        ValidationError::fail_if(true, &format!("pipelines.{}.{option}", self.pipeline.name), message)
    }
}

/// Formats `location` as a path prefix without empty segments.
fn format_path_prefix(location: &Location) -> String {
    let text = location.to_string().replace("://", ":");
    text.split(['/', '\\']).filter(|part| !part.is_empty()).flat_map(|part| [part, "/"]).collect()
}

fn build_prefix_paths(location: &Location) -> PathSet {
    PathSet::default().append_literal(&format_path_prefix(location))
}

struct PipelineGraph<'a> {
    config: &'a Config,
    nodes: Vec<PipelinePaths<'a>>,
}

/// Returns the pipelines that extract archives, each before the pipelines that can read its output.
pub fn list_extractions_in_order(config: &Config) -> Vec<&Pipeline> {
    let graph = build_pipeline_graph(config);
    let mut order: Vec<usize> = (0..graph.nodes.len()).collect();
    order.retain(|&index| graph.nodes[index].extract_to.is_some());
    order.sort_by_cached_key(|&index| Reverse(graph.list_downstream(index).len()));
    order.into_iter().map(|index| graph.nodes[index].pipeline).collect()
}

/// Resolves `location` against the root, and follows symbolic links in the existing part of a local path.
fn resolve_location(config: &Config, location: &Location) -> Location {
    let location = location.resolve_against(&config.root);
    let Location::Directory(path) = &location else { return location };
    let resolve = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    path.ancestors().find_map(resolve).map_or_else(|| location.clone(), Location::Directory)
}

fn build_pipeline_graph(config: &Config) -> PipelineGraph<'_> {
    let nodes = config.pipelines.values().filter_map(|pipeline| {
        let (files, landing) = (pipeline.get_glob()?, resolve_location(config, config.get_landing(pipeline)));
        let extract_to = pipeline.get_extract_location().map(|location| resolve_location(config, location));
        Some(PipelinePaths {
            pipeline,
            files,
            input_paths: build_prefix_paths(&landing).append_glob(files.get_tokens()),
            landing,
            extract_to,
        })
    });
    PipelineGraph { config, nodes: nodes.collect() }
}

pub fn check_overlap(config: &Config) -> Result<(), ValidationError> {
    let graph = build_pipeline_graph(config);
    for (index, node) in graph.nodes.iter().enumerate() {
        for previous_node in &graph.nodes[..index] {
            graph.check_shared_table(node, previous_node)?;
            graph.check_shared_keys(node, previous_node)?;
            graph.check_shared_directory(node, previous_node)?;
        }
        if let Some(extract_to) = &node.extract_to {
            graph.check_destination(node, extract_to)?;
            graph.check_cycle(index)?;
            graph.check_duplicate_loads(node, extract_to)?;
            graph.check_nested_duplicate_loads(index)?;
        }
    }
    Ok(())
}

impl PipelineGraph<'_> {
    fn has_same_table(&self, left: &PipelinePaths, right: &PipelinePaths) -> bool {
        self.config.has_same_table(left.pipeline, right.pipeline)
    }

    fn check_shared_table(&self, node: &PipelinePaths, other: &PipelinePaths) -> Result<(), ValidationError> {
        let shared = self.has_same_table(node, other).then(|| node.input_paths.find_common_path(&other.input_paths));
        let Some(path) = shared.flatten() else { return Ok(()) };
        if [node, other].iter().any(|paths| paths.pipeline.get_sftp().is_some()) {
            let message = format!(
                "`{}` loads the same table, and two files with a path such as `{}` would be versions of one source; \
                 make the globs disjoint or, for another server, set `fetch.label`",
                other.pipeline.name,
                node.strip_landing_prefix(&path)
            );
            return node.report_conflict("fetch.url", message);
        }
        let message = format!(
            "`{}` would load a file such as `{}` into the same table, and a table loads each file only once; make the \
             globs disjoint, or use one pipeline",
            other.pipeline.name,
            node.strip_landing_prefix(&path)
        );
        node.report_conflict("files", message)
    }

    /// Checks pipelines that read different buckets. Ledgers, receipts and extracted members identify a file only by
    /// its key.
    fn check_shared_keys(&self, node: &PipelinePaths, other: &PipelinePaths) -> Result<(), ValidationError> {
        let has_same_output =
            self.has_same_table(node, other) || (node.extract_to.is_some() && node.extract_to == other.extract_to);
        let [keys, other_keys] = [node, other].map(|node| PathSet::default().append_glob(node.files.get_tokens()));
        let common_key = (has_same_output && node.landing != other.landing).then(|| keys.find_common_path(&other_keys));
        let Some(key) = common_key.flatten() else { return Ok(()) };
        let message = format!(
            "`{}` has the same destination and another `landing`, and two files with a key such as `{key}` would be \
             versions of one source; make the globs disjoint, or use separate destinations",
            other.pipeline.name
        );
        node.report_conflict("files", message)
    }

    fn check_shared_directory(&self, node: &PipelinePaths, other: &PipelinePaths) -> Result<(), ValidationError> {
        let (Some(left), Some(right)) = (&node.extract_to, &other.extract_to) else { return Ok(()) };
        if left == right
            || node.build_directory_paths(left).find_common_path(&other.build_directory_paths(right)).is_none()
        {
            return Ok(());
        }
        let name = &other.pipeline.name;
        node.report_conflict(
            "extract_to",
            format!("`{name}` could extract another archive to the same directory; use different locations"),
        )
    }

    fn check_destination(&self, node: &PipelinePaths, extract_to: &Location) -> Result<(), ValidationError> {
        let work = resolve_location(self.config, &self.config.storage.work);
        if node
            .build_member_paths(extract_to)
            .find_common_path(&build_prefix_paths(&work).append_glob(&[Token::DoubleStar]))
            .is_some()
        {
            return node
                .report_conflict("extract_to", "must not overlap `storage.work`, or a member could forge a receipt");
        }
        if *extract_to == node.landing && extract_to.get_cloud().is_none() {
            return node.report_conflict(
                "extract_to",
                "members are written to a directory named after their archive, so this cannot be `landing`",
            );
        }
        Ok(())
    }

    /// Returns the index `start` and the indexes of all pipelines that its output can reach.
    fn list_downstream(&self, start: usize) -> Vec<usize> {
        let (mut reached, mut next) = (vec![start], 0);
        while let Some(producer) = reached.get(next).map(|&index| &self.nodes[index]) {
            let others = (0..self.nodes.len()).filter(|index| !reached.contains(index));
            let consumers: Vec<usize> =
                others.filter(|&index| producer.find_output_read_by(&self.nodes[index]).is_some()).collect();
            reached.extend(consumers);
            next += 1;
        }
        reached
    }

    fn check_cycle(&self, start: usize) -> Result<(), ValidationError> {
        let start_node = &self.nodes[start];
        for producer in self.list_downstream(start).into_iter().map(|index| &self.nodes[index]) {
            if let Some(path) = producer.find_output_read_by(start_node) {
                let message = format!(
                    "it would trigger itself: `{}` may write `{}`, which its `files` matches; extract to another \
                     location, or narrow `files` or `members`",
                    producer.pipeline.name,
                    start_node.strip_landing_prefix(&path)
                );
                return start_node.report_conflict("extract_to", message);
            }
        }
        Ok(())
    }

    /// Checks that the members of nested archives, which downstream pipelines extract, are not loaded twice into one
    /// table.
    fn check_nested_duplicate_loads(&self, index: usize) -> Result<(), ValidationError> {
        let loads_same_archives =
            |node: &&PipelinePaths| node.input_paths.find_common_path(&self.nodes[index].input_paths).is_some();
        for inner in self.list_downstream(index).into_iter().skip(1).map(|index| &self.nodes[index]) {
            for member_loader in &self.nodes {
                let Some(path) = inner.find_output_read_by(member_loader) else { continue };
                let mut loaders = self.nodes.iter().filter(loads_same_archives);
                let loads_same_members = |node: &&PipelinePaths| {
                    let members = node.get_member_tokens();
                    let paths =
                        PathSet::default().append_glob(&[Token::DoubleStar]).append_literal("/").append_glob(members);
                    self.has_same_table(node, member_loader)
                        && [member_loader, inner]
                            .iter()
                            .any(|other| paths.find_common_path(&other.input_paths).is_some())
                };
                if let Some(archive_loader) = loaders.find(loads_same_members) {
                    return self.report_duplicate_load(member_loader, archive_loader, &path);
                }
            }
        }
        Ok(())
    }

    fn report_duplicate_load(
        &self,
        member_loader: &PipelinePaths,
        archive_loader: &PipelinePaths,
        path: &str,
    ) -> Result<(), ValidationError> {
        let message = format!(
            "an extracted file such as `{}` would load twice, since `{}` loads its archive into the same table; load \
             either the archives or their members",
            member_loader.strip_landing_prefix(path),
            archive_loader.pipeline.name
        );
        member_loader.report_conflict("files", message)
    }

    /// Checks that no table loads both an archive of `extractor` and its extracted members.
    fn check_duplicate_loads(&self, extractor: &PipelinePaths, extract_to: &Location) -> Result<(), ValidationError> {
        for member_loader in self.nodes.iter().filter(|node| extractor.find_output_read_by(node).is_some()) {
            for archive_loader in self.nodes.iter().filter(|node| self.has_same_table(node, member_loader)) {
                let members = archive_loader.build_member_paths(extract_to);
                if members.find_common_path(&extractor.build_member_paths(extract_to)).is_some()
                    && let Some(path) = members.find_common_path(&member_loader.input_paths)
                {
                    return self.report_duplicate_load(member_loader, archive_loader, &path);
                }
            }
        }
        Ok(())
    }
}
