//! Finds the routes in a source's parts, members or sheets.

use std::collections::HashMap;

use snowchute_config::{Pipeline, Routing, build_convert_options};
use snowchute_convert::scan_captures;
use snowchute_core::Result;
use snowchute_core::storage::BlockingReadContext;
use snowchute_model::{Error, Input, ReadOptions};

use super::opened_source::OpenedSource;
use super::stager::Stager;

/// The distinct routes of a source, in the order of their first occurrence.
#[derive(Default)]
pub struct RouteScan {
    pub routes_with_data: Vec<Vec<String>>,
    pub empty_routes: Vec<Vec<String>>,
}

impl Stager {
    /// Reads as much of `opened_source` as is needed to find the values of the placeholders of `table`.
    pub async fn scan_routes(&self, pipeline: &Pipeline, opened_source: &OpenedSource<'_>) -> Result<RouteScan> {
        let Some(routing) = pipeline.routing.clone() else { return Ok(RouteScan::default()) };
        let options = build_convert_options(pipeline, self.project.read_archive_secrets(pipeline).await?).read;
        let (read_context, lists_sheets) = (BlockingReadContext::default(), pipeline.is_routed_by_sheet());
        let (inputs, _) = opened_source.open_inputs(pipeline, &read_context);
        let memory_permit = self.acquire_memory(opened_source).await;
        let scan = move || (Ok(scan_inputs(&inputs, &options, &routing, lists_sheets)?), memory_permit).0;
        read_context.run_blocking(scan).await
    }
}

fn scan_inputs(
    inputs: &[Input],
    options: &ReadOptions,
    routing: &Routing,
    lists_sheets: bool,
) -> Result<RouteScan, Error> {
    let name = inputs.first().map_or("", |input| &input.source);
    // The index of each route's first occurrence, and whether it has data.
    let mut routes = HashMap::<Vec<String>, (usize, bool)>::new();
    scan_captures(inputs, options, lists_sheets, &mut |captures, has_data| {
        let build_error =
            || Error::from_diagnostic(name, "it is not an archive, and `table` uses a capture of `members`");
        let index = routes.len();
        routes.entry(routing.find_values(&captures).ok_or_else(build_error)?).or_insert((index, false)).1 |= has_data;
        match routes.len() > routing.max_tables {
            true => Err(Error::from_diagnostic(
                name,
                format!("it has more than {} tables. Raise `max_tables`", routing.max_tables),
            )),
            false => Ok(()),
        }
    })?;
    let (mut routes, mut scan) = (Vec::from_iter(routes), RouteScan::default());
    routes.sort_by_key(|(_, (index, _))| *index);
    for (values, (_, has_data)) in routes {
        if has_data { &mut scan.routes_with_data } else { &mut scan.empty_routes }.push(values);
    }
    Ok(scan)
}
