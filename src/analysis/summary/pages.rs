//! The Core Web Vitals of each route's pages, at the 75th percentile, as they are usually given.

use std::{collections::BTreeMap, io};

use super::Statistic;
use crate::{
    analysis::select::{KeyValues, Selected},
    model::page,
    table::{RowKind, Table},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PageRow {
    pub route: String,
    /// With those of client-side routes.
    pub loads: usize,
    /// In the order of [`NAMES`](Self::NAMES).
    pub figures: [Option<PageFigure>; 4],
    /// What moved in the page with the worst layout shift.
    pub moved: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PageFigure {
    pub value: f64,
    pub is_lower_bound: bool,
}

impl PageRow {
    pub const NAMES: [&str; 4] = [page::LCP, page::INP, page::CLS, page::BYTES];
}

/// They are in the order of their routes.
pub(super) fn by_route(table: &Table, selected: &Selected) -> io::Result<Vec<PageRow>> {
    let routes = KeyValues::of_routes(table)?;
    let mut by_route = BTreeMap::<&str, [Vec<(f64, usize)>; 4]>::new();
    for (index, row) in table.rows().iter().enumerate() {
        let site = table.site(row);
        if site.category == page::CATEGORY
            && selected.has(index)
            && let Some(column) = PageRow::NAMES.iter().position(|&name| name == site.name)
        {
            let value = if row.kind == RowKind::READING {
                table.reading(row)
            } else {
                row.duration_ns as f64
            };
            by_route.entry(routes.get(index).unwrap_or_default()).or_default()[column]
                .push((value, index));
        }
    }
    let row_of = |(route, mut columns): (&str, [Vec<(f64, usize)>; 4])| {
        let figures = columns.each_mut().map(|values| {
            values.sort_by(|a, b| a.0.total_cmp(&b.0));
            let up_to_it = values.get(..=Statistic::P75.index_among(values.len())?)?;
            let is_lower_bound =
                up_to_it.iter().any(|&(_, index)| table.rows()[index].is_unfinished());
            Some(PageFigure { value: up_to_it.last()?.0, is_lower_bound })
        });
        let [_, _, shifts, _] = &columns;
        let moved = shifts.last().and_then(|&(_, index)| {
            table.argument(&table.rows()[index], page::ELEMENT_KEY)?.as_str()
        });
        let loads = columns.iter().map(Vec::len).max().unwrap_or(0);
        PageRow { route: route.into(), loads, figures, moved: moved.unwrap_or_default().into() }
    };
    Ok(by_route.into_iter().map(row_of).collect())
}
