//! The sources and receipts of a pipeline, divided among its tables.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use snowchute_core::Result;
use snowchute_core::receipts::{ReceiptState, hash_source_name};
use snowchute_core::storage::ObjectInfo;
use snowchute_core::sweep::SourceInventory;

use super::route_table::RouteValues;
use super::router::Router;
use crate::pipeline_loader::PipelineLoader;

const MAX_CONCURRENT_LISTINGS: usize = 32;

/// One table, with its sources and their receipts.
pub struct TableInventory {
    pub loader: Arc<PipelineLoader>,
    pub inventory: SourceInventory,
}

#[derive(Default)]
pub struct PipelineInventory {
    pub tables: Vec<TableInventory>,
    /// The sources that have no table yet or were refused one, with the router's receipts.
    pub unrouted: SourceInventory,
}

impl TableInventory {
    /// Lists the receipts of the table. The result has no sources.
    async fn list_receipts(loader: Arc<PipelineLoader>) -> Result<Self> {
        let inventory = SourceInventory { sources: Vec::new(), receipts: loader.receipts.build_index().await? };
        Ok(Self { loader, inventory })
    }
}

impl PipelineInventory {
    /// Lists the bucket once, and divides its sources among the claimed tables.
    pub(crate) async fn from_router(router: &Router) -> Result<Self> {
        let unrouted =
            SourceInventory::list_inventory(router.get_source_bucket(), &router.pipeline, &router.receipts).await?;
        // The tables are listed last, so that they include those of every source that `unrouted` shows as routed.
        let mut inventory = Self { unrouted, tables: list_receipts(router.list_loaders().await?).await? };
        match router.pipeline.is_routed_by_path() {
            true => inventory.divide_by_path(router),
            false => inventory.divide_by_receipts(),
        }
        Ok(inventory)
    }

    /// Adds each source of `assignments` to the table of its loader, and removes it from `unrouted`.
    pub(super) async fn assign_sources(&mut self, assignments: Vec<(ObjectInfo, Arc<PipelineLoader>)>) -> Result<()> {
        let assigned_keys: HashSet<String> = assignments.iter().map(|(source, _)| source.key.clone()).collect();
        self.unrouted.sources.retain(|source| !assigned_keys.contains(&source.key));
        let names = self.tables.iter().map(|table| table.loader.get_table_name().to_owned());
        let (mut indices, mut new_loaders): (HashMap<_, _>, _) = (names.zip(0..).collect(), Vec::new());
        for (_, loader) in &assignments {
            let next_index = indices.len();
            if *indices.entry(loader.get_table_name().to_owned()).or_insert(next_index) == next_index {
                new_loaders.push(loader.clone());
            }
        }
        self.tables.extend(list_receipts(new_loaders).await?);
        for (source, loader) in assignments {
            self.tables[indices[loader.get_table_name()]].inventory.sources.push(source);
        }
        for TableInventory { inventory, .. } in &mut self.tables {
            inventory.sources.sort_by(|left, right| (left.time, &left.key).cmp(&(right.time, &right.key)));
            inventory.sources.dedup_by(|left, right| left.key == right.key);
        }
        Ok(())
    }

    fn divide_by_path(&mut self, router: &Router) {
        let owners = self.tables.iter().map(|table| table.loader.pipeline.get_table_owner());
        let indices: HashMap<RouteValues, usize> =
            owners.enumerate().filter_map(|(index, owner)| Some((owner?.values, index))).collect();
        for source in std::mem::take(&mut self.unrouted.sources) {
            let index = router.find_path_values(&source.key).and_then(|values| indices.get(&values));
            match index.filter(|_| !self.unrouted.has_receipt(&source, &ReceiptState::Unloaded)) {
                Some(&index) => self.tables[index].inventory.sources.push(source),
                None => self.unrouted.sources.push(source),
            }
        }
    }

    fn divide_by_receipts(&mut self) {
        let mut indices = HashMap::<(String, String), Vec<usize>>::new();
        for (index, table) in self.tables.iter().enumerate() {
            let receipts = table.inventory.receipts.iter_receipts();
            for (name_hash, receipt) in receipts.filter(|(_, receipt)| receipt.state == ReceiptState::Routed) {
                indices.entry((name_hash.to_owned(), receipt.version_hash.clone())).or_default().push(index);
            }
        }
        for source in std::mem::take(&mut self.unrouted.sources) {
            let version = (hash_source_name(&source.key), source.version_hash.clone());
            for index in indices.remove(&version).unwrap_or_default() {
                self.tables[index].inventory.sources.push(source.clone());
            }
            if !self.unrouted.has_receipt(&source, &ReceiptState::Loaded) {
                self.unrouted.sources.push(source);
            }
        }
    }
}

async fn list_receipts(loaders: Vec<Arc<PipelineLoader>>) -> Result<Vec<TableInventory>> {
    let listings = Vec::from_iter(loaders.into_iter().map(|loader| TableInventory::list_receipts(loader).boxed()));
    stream::iter(listings).buffered(MAX_CONCURRENT_LISTINGS).try_collect().await
}
