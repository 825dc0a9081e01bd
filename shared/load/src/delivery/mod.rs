//! How staged loads reach the table: in a transaction, or through Snowpipe.
//!
//! Each delivery implements [`DeliveryProtocol`], and keeps its own record of loads. The conversion loop, `unload` and
//! `reconcile` are written once, against that trait.

mod conversion_loop;
mod protocol;
mod snowpipe;
mod transaction;

use std::sync::Arc;

use snowchute_config::Delivery;

pub use conversion_loop::convert_and_deliver;
pub use protocol::{DeliveryProtocol, LoadRequest};
pub use transaction::CommitQueue;

use crate::context::LoadContext;

/// Returns the delivery of the context's pipeline. `commit_queue` is the queue of its table.
pub fn select_delivery(context: &Arc<LoadContext>, commit_queue: &Arc<CommitQueue>) -> Box<dyn DeliveryProtocol> {
    match context.pipeline.delivery {
        Delivery::Snowpipe if context.table.warehouse.get_pipe_api().is_some() => {
            Box::new(snowpipe::SnowpipeDelivery::new(context))
        }
        // The embedded warehouse has no pipes, so it delivers a Snowpipe pipeline's loads by transaction.
        Delivery::Transaction | Delivery::Snowpipe => {
            Box::new(transaction::TransactionDelivery::new(context, commit_queue))
        }
    }
}
