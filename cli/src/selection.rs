//! Resolves the arguments of `reload` and `unload` to loads and extracted archives.

use std::sync::Arc;

use snowchute_config::Pipeline;
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::receipts::ReceiptState;
use snowchute_core::storage::ObjectInfo;
use snowchute_core::{Error, Project, Result};
use snowchute_load::{
    LedgerEntry, LoadSelector, PipelineInventory, PipelineLoader, PipelineTables, Router, RoutingMode, TableInventory,
};

use crate::archive_selection::ArchiveSelection;
use crate::sources::resolve_source_name;
use crate::table_filter::select_tables;

#[derive(clap::Args)]
pub struct SelectionArgs {
    /// Pipeline names, source paths or globs, or `_load_id` values
    #[arg(required = true, value_name = "SELECTOR")]
    pub selectors: Vec<String>,
    /// Select only loads of this table, which can be one that `snowchute load` created
    #[arg(long)]
    table: Option<String>,
    /// Show what would change, without changing anything
    #[arg(long)]
    pub dry_run: bool,
}

pub struct Selection {
    /// The tables that have at least one selected load.
    pub pipelines: Vec<PipelineSelection>,
    /// For `unload`, the selected sources that have no table.
    pub unrouted: Vec<(Arc<Router>, ObjectInfo)>,
    /// For `reload`, the reasons why selected sources were refused a table.
    pub refusals: Vec<String>,
    pub archives: ArchiveSelection,
}

pub struct PipelineSelection {
    pub loader: Arc<PipelineLoader>,
    /// A load occurs once for each argument that selects it.
    pub loads: Vec<SelectedLoad>,
}

pub struct SelectedLoad {
    pub entry: LedgerEntry,
    /// Whether an argument named this load or its source, as opposed to matching it by glob or pipeline.
    pub is_explicit: bool,
}

/// The command that a selection is for. `reload` first routes the selected sources that have no table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Reload,
    Unload,
}

/// One argument, as it applies to one pipeline.
struct Argument<'a> {
    text: &'a str,
    selector: LoadSelector,
}

impl<'a> Argument<'a> {
    /// Returns `None` if `text` names another pipeline.
    fn new(project: &Project, pipeline: &Pipeline, text: &'a str) -> Option<Self> {
        let selector = match LedgerEntry::parse_source_id(text) {
            _ if project.config.pipelines.contains_key(text) => (pipeline.name == text).then_some(LoadSelector::All)?,
            Some(_) => LoadSelector::Load(text.to_owned()),
            None => LoadSelector::Path(resolve_source_name(project, pipeline, text)),
        };
        Some(Self { text, selector })
    }

    fn is_explicit(&self, source_name: &str) -> bool {
        self.selector.is_single() || source_name == self.text
    }

    /// Returns whether it names one source, whose path leads to another table than that of the bound `pipeline`.
    fn has_other_route(&self, pipeline: &Pipeline) -> bool {
        let is_other =
            |path| pipeline.get_glob().is_some() && !pipeline.matches_key(&pipeline.resolve_source_name(path));
        pipeline.routing.is_some()
            && matches!(&self.selector, LoadSelector::Path(path) if self.selector.is_single() && is_other(path))
    }
}

impl Selection {
    /// Fails if an argument is not a pipeline name and matches nothing.
    pub async fn from_args(project: &Arc<Project>, args: &SelectionArgs, purpose: Purpose) -> Result<Self> {
        let all_tables = select_tables(project, args.table.as_deref()).await?;
        let extracts = |pipeline: &&Pipeline| pipeline.get_extract_location().is_some();
        if all_tables.is_empty() && project.config.pipelines.values().find(extracts).is_none() {
            return Err(Error::Config("no pipeline has a table; specify one with `--table`".to_owned()));
        }
        let (pipelines, unrouted, refusals) = Default::default();
        let mut selection = Self { pipelines, unrouted, refusals, archives: ArchiveSelection::new(project)? };
        // The entries that each argument matches, including one for each source that has no table.
        let mut matches = vec![Vec::new(); args.selectors.len()];
        for tables in &all_tables {
            selection.add_pipeline(tables, args, purpose, &mut matches).await?;
        }
        let has_table =
            |pipeline: &&Pipeline| all_tables.iter().any(|tables| tables.get_pipeline().name == pipeline.name);
        for (text, entries) in args.selectors.iter().zip(matches) {
            let mut match_count = entries.len();
            let extractions = project.config.pipelines.values().filter(extracts);
            for pipeline in extractions.filter(|pipeline| args.table.is_none() || has_table(pipeline)) {
                let Some(Argument { selector, .. }) = Argument::new(project, pipeline, text) else { continue };
                // A URL is another name in each pipeline, and must not select the same key in another bucket.
                let is_match = selector.build_matcher();
                let loads = Vec::from_iter(entries.iter().filter(|entry| is_match(entry)).cloned());
                match_count +=
                    selection.archives.add_archives(pipeline, &selector, &loads, selector.is_single()).await?;
            }
            if match_count == 0 && !project.config.pipelines.contains_key(text) {
                return Err(Error::Config(format!("`{text}` is not a pipeline, and matches no source or load")));
            }
        }
        Ok(selection)
    }

    async fn add_pipeline(
        &mut self,
        tables: &PipelineTables,
        args: &SelectionArgs,
        purpose: Purpose,
        matches: &mut [Vec<LedgerEntry>],
    ) -> Result<()> {
        let pipeline = tables.get_pipeline();
        let arguments = args.selectors.iter().map(|text| Argument::new(tables.get_project(), pipeline, text));
        let mut arguments =
            Vec::from_iter(arguments.zip(matches).filter_map(|(argument, entries)| Some((argument?, entries))));
        if arguments.is_empty() {
            return Ok(());
        }
        let mut inventory = tables.list_inventory().await?;
        if let Some(router) = tables.as_router() {
            let mode = if args.dry_run { RoutingMode::Preview } else { RoutingMode::Record };
            for (argument, entries) in &mut arguments {
                entries.extend(self.add_unrouted(router, &mut inventory, argument, purpose, mode).await?);
            }
        }
        for TableInventory { loader, inventory } in inventory.tables {
            let mut loads = Vec::new();
            for (argument, entries) in
                arguments.iter_mut().filter(|(argument, _)| !argument.has_other_route(&loader.pipeline))
            {
                for entry in snowchute_load::select_loads(&loader, &argument.selector, &inventory.sources).await? {
                    loads.push(SelectedLoad {
                        is_explicit: argument.is_explicit(&entry.source_name),
                        entry: entry.clone(),
                    });
                    entries.push(entry);
                }
            }
            self.pipelines.extend((!loads.is_empty()).then_some(PipelineSelection { loader, loads }));
        }
        Ok(())
    }

    /// Selects the sources of `inventory` that have no table, and returns an entry with the name of each.
    async fn add_unrouted(
        &mut self,
        router: &Arc<Router>,
        inventory: &mut PipelineInventory,
        argument: &Argument<'_>,
        purpose: Purpose,
        mode: RoutingMode,
    ) -> Result<Vec<LedgerEntry>> {
        let selector = argument.selector.resolve_against(&router.pipeline);
        let is_match = selector.build_matcher();
        let build_entry = |source: &ObjectInfo| LedgerEntry {
            source_name: source.key.clone(),
            version_hash: source.version_hash.clone(),
            ..LedgerEntry::default()
        };
        let mut sources = inventory.unrouted.sources.clone();
        sources.retain(|source| is_match(&build_entry(source)));
        let entries = sources.iter().map(build_entry).collect();
        if purpose == Purpose::Unload {
            self.unrouted.extend(sources.into_iter().map(|source| (router.clone(), source)));
            return Ok(entries);
        }
        // A tombstone is removed only if its source was named explicitly.
        sources.retain(|source| {
            argument.is_explicit(&source.key) || !inventory.unrouted.has_receipt(source, &ReceiptState::Unloaded)
        });
        let collect_refusal = |_: &str, result: &Result<AttemptOutcome>| {
            if let Ok(AttemptOutcome::Refused(reason)) = result {
                self.refusals.push(reason.clone());
            }
        };
        router.retry_sources(inventory, sources, mode, collect_refusal).await?;
        Ok(entries)
    }
}
