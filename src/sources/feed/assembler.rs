//! Lays items out on threads and lanes, and delivers them as events.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;

use super::{
    flows::{Anchor, Flows, Point},
    item::{Item, Items, Kind},
    names::{Definitions, MADE_UP_IDS},
    recent::Recent,
    rows::{Place, Rows, Span},
};
use crate::{
    collector::{Event, Lane, Shape, Sink, Thread},
    event::{
        args::{Arg, Args, Encode, name_hash},
        site::SiteId,
    },
};

/// After this many spans their layout is summarised.
const MAX_REMEMBERED_SPANS: usize = 1 << 17;
const MAX_WAITING_POINTS: usize = 64;
const FIRST_SPARE_TID: u32 = MADE_UP_IDS.start.midpoint(MADE_UP_IDS.end);

#[derive(Default)]
pub(crate) struct Assembler {
    /// Whether all items come sorted, not just those of one batch.
    is_in_order: bool,
    /// Each with the hash of its name, unless its events bring their own.
    sites: Vec<(SiteId, Option<u64>)>,
    threads: Vec<Arc<Thread>>,
    /// Made-up threads for spans that overlap others in part, by thread and row.
    spares: HashMap<(u32, usize), Arc<Thread>>,
    layout: Layout,
    /// The real layout, while items are only being previewed.
    previewed: Option<Layout>,
    args: Vec<u64>,
}

#[derive(Default)]
struct Layout {
    /// By [`track`](Assembler::track).
    threads: HashMap<(u32, u32), Rows>,
    /// By thread, the time and the site of its last instant, which a flow may bind to.
    instants: HashMap<u32, (u64, u32)>,
    /// By pid.
    lanes: HashMap<u32, Rows>,
    spans: usize,
    /// By id.
    async_spans: Recent<Anchor>,
    /// By the id of a parent that is yet to come, the lane of its child.
    orphans: Recent<usize>,
    /// By thread, the points of flows whose span is yet to come.
    waiting: HashMap<u32, VecDeque<Point>>,
    flows: Flows,
}

impl Assembler {
    pub fn for_sorted_items() -> Self {
        Self { is_in_order: true, ..Self::default() }
    }

    /// Makes room for a new trace.
    pub fn forget_spans(&mut self) {
        self.layout = Layout::default();
    }

    /// How many flow events have not become part of an arrow.
    pub fn loose_flow_points(&self) -> u64 {
        self.layout.flows.loose_points
    }

    pub fn define(&mut self, Definitions { sites, threads }: Definitions, sink: &mut Sink) {
        self.threads.extend(threads);
        // A source that makes an assembler for each trace has most of the sites already.
        let earlier = if self.sites.is_empty() { sink.sites().to_vec() } else { Vec::new() };
        let earlier: HashMap<_, _> =
            earlier.iter().zip(0..).map(|(it, index)| ((&it.category, &it.name), index)).collect();
        for site in sites {
            let hash = (!site.name.is_empty()).then(|| name_hash(&site.name));
            let index = earlier.get(&(&site.category, &site.name)).copied().unwrap_or_else(|| {
                sink.add_site(site.clone());
                sink.sites().len() - 1
            });
            self.sites.push((SiteId::from_index(index), hash));
        }
    }

    /// Delivers items without remembering them, since they will come again.
    pub fn preview(&mut self, items: &Items, sink: &mut Sink) {
        self.previewed = Some(std::mem::take(&mut self.layout));
        items.sorted().for_each(|(item, args)| self.add(&item, args, sink));
        self.layout = self.previewed.take().unwrap_or_default();
    }

    pub fn add(&mut self, item: &Item, args: &[u64], sink: &mut Sink) {
        let shape = match item.kind {
            Kind::Span | Kind::UnfinishedSpan => return self.span(item, args, sink),
            Kind::Instant if item.group != 0 => Shape::LaneInstant(self.lane_of_instant(item)),
            Kind::Instant => {
                self.layout.instants.insert(item.thread, (start_ns(item), item.site));
                Shape::Instant
            }
            Kind::Counter => Shape::Counter,
            Kind::Begin | Kind::End | Kind::Opaque => Shape::Opaque,
            Kind::Link => {
                let name = self.name(item, args, sink);
                let anchor = self.layout.async_spans.get(item.parent);
                return anchor
                    .into_iter()
                    .for_each(|it| it.attach(item.id, &name, it.start_ns, sink));
            }
            Kind::FlowStart | Kind::FlowStep | Kind::FlowEnd | Kind::FlowEndAhead => {
                return self.flow_point(item, args, sink);
            }
        };
        let (site, thread) =
            (self.sites[item.site as usize].0, &self.threads[item.thread as usize]);
        sink.push(&Event { site, thread, start_ns: start_ns(item), shape, args }, sink.epoch());
    }

    fn name(&self, item: &Item, args: &[u64], sink: &Sink) -> String {
        let site = &sink.sites()[self.sites[item.site as usize].0.index()];
        inline_name(args).unwrap_or(&site.name).into()
    }

    fn span(&mut self, item: &Item, args: &[u64], sink: &mut Sink) {
        let (site, hash) = self.sites[item.site as usize];
        let name_hash = hash.unwrap_or_else(|| name_hash(inline_name(args).unwrap_or_default()));
        let (start_ns, Item { id, parent, duration_ns, .. }) = (start_ns(item), *item);
        let (id, parent) =
            if item.group == 0 { (item.thread.into(), item.thread.into()) } else { (id, parent) };
        let span = Span {
            start_ns,
            end_ns: start_ns + duration_ns,
            id,
            parent,
            site: item.site,
            name_hash,
        };
        let (place, lane) = match item.group {
            0 => (self.place_on_thread(item.thread, span), None),
            _ => self.place_in_lane(item, span),
        };
        let thread = self.thread(item.thread, if lane.is_some() { 0 } else { place.row });
        let anchor = Anchor { thread, lane, site, start_ns, end_ns: span.end_ns };

        self.args.clear();
        self.args.extend_from_slice(args);
        place.inside.into_iter().for_each(|hash| Arg::Inside(hash).append_to(&mut self.args));
        let (children_ns, unfinished) = (place.children_ns, item.kind == Kind::UnfinishedSpan);
        let shape = Shape::Span { duration_ns, children_ns, lane, is_poll: false, unfinished };
        sink.push(
            &Event { site, thread: &anchor.thread, start_ns, shape, args: &self.args },
            sink.epoch(),
        );

        let layout = &mut self.layout;
        if lane.is_some() {
            layout.async_spans.insert(id, anchor);
        } else if let Some(waiting) = layout.waiting.get_mut(&item.thread) {
            waiting.retain(|point| {
                let binds = match point.kind {
                    Kind::FlowEndAhead => point.ns <= start_ns,
                    _ => (start_ns..=span.end_ns).contains(&point.ns),
                };
                binds.then(|| layout.flows.bind(point, anchor.clone(), sink)).is_none()
            });
        }
        layout.spans += 1;
        if !self.is_in_order && layout.spans.is_multiple_of(MAX_REMEMBERED_SPANS) {
            layout.threads.values_mut().chain(layout.lanes.values_mut()).for_each(Rows::summarise);
        }
    }

    fn pid(&self, thread: u32) -> u32 {
        self.threads[thread as usize].process.as_ref().map_or(0, |process| process.pid)
    }

    /// Perfetto reads thread 0 in JSON as the main thread, so those two must keep out of each
    /// other's way.
    fn track(&self, thread: u32) -> (u32, u32) {
        let (pid, tid) = (self.pid(thread), self.threads[thread as usize].tid);
        (pid, if tid == 0 { pid } else { tid })
    }

    fn place_on_thread(&mut self, thread: u32, span: Span) -> Place {
        let thread = self.track(thread);
        match self.previewed.as_ref().and_then(|real| real.threads.get(&thread)) {
            // What is previewed on a thread is open, so it all ends together and nests.
            Some(rows) => rows.find(&span, None),
            None => {
                self.layout.threads.entry(thread).or_default().add(span, None, self.is_in_order)
            }
        }
    }

    fn place_in_lane(&mut self, item: &Item, span: Span) -> (Place, Option<Lane>) {
        let pid = self.pid(item.thread);
        let first =
            self.previewed.as_ref().and_then(|real| real.lanes.get(&pid)).map_or(0, Rows::len);
        let layout = &mut self.layout;
        let of_parent = layout.async_spans.get(span.parent).and_then(|parent| parent.lane);
        let of_parent = of_parent.and_then(|lane| (lane.index as usize).checked_sub(first));
        let preferred = of_parent.or_else(|| layout.orphans.remove(span.id));
        let place = layout.lanes.entry(pid).or_default().add(span, preferred, self.is_in_order);
        if of_parent.is_none() && !self.is_in_order {
            layout.orphans.insert(span.parent, place.row);
        }
        let index = (first + place.row) as u32;
        (place, Some(Lane { index, family: super::hash((item.group, index)) as u32 }))
    }

    fn lane_of_instant(&mut self, item: &Item) -> Lane {
        let of_span = self.layout.async_spans.get(item.parent).and_then(|span| span.lane);
        let moment = Span { start_ns: start_ns(item), end_ns: start_ns(item), ..Span::default() };
        let lane = of_span.or_else(|| self.place_in_lane(item, moment).1);
        lane.unwrap_or(Lane { index: 0, family: 0 })
    }

    fn thread(&mut self, index: u32, row: usize) -> Arc<Thread> {
        let (thread, tid) =
            (&self.threads[index as usize], FIRST_SPARE_TID + self.spares.len() as u32);
        if row == 0 {
            return thread.clone();
        }
        let spare = self.spares.entry((index, row)).or_insert_with(|| {
            let name = Some(thread.name.get()).filter(|name| !name.is_empty());
            let name = name.unwrap_or_else(|| format!("thread {}", thread.tid));
            let name = format!("{name} ({})", row + 1).as_str().into();
            Arc::new(Thread { tid, name, process: thread.process.clone() })
        });
        spare.clone()
    }

    fn flow_point(&mut self, item: &Item, args: &[u64], sink: &mut Sink) {
        let (name, ns) = (self.name(item, args, sink), start_ns(item));
        let point = Point { kind: item.kind, flow: item.id, name, ns };
        let around = self.layout.threads.get(&self.track(item.thread)).and_then(|rows| rows.at(ns));
        let around = around.filter(|(_, span)| span.id == u64::from(item.thread));
        let instant = self.layout.instants.get(&item.thread).filter(|instant| instant.0 == ns);
        let instant = instant
            .map(|&(_, site)| (0, Span { start_ns: ns, end_ns: ns, site, ..Span::default() }));
        let around = instant
            .or(around)
            .filter(|(_, span)| item.kind != Kind::FlowEndAhead || span.start_ns == ns);
        let on_thread = around.map(|(row, Span { site, start_ns, end_ns, .. })| {
            let (thread, site) = (self.thread(item.thread, row), self.sites[site as usize].0);
            Anchor { thread, lane: None, site, start_ns, end_ns }
        });
        let layout = &mut self.layout;
        layout.flows.loose_points += 1;
        let anchor =
            if item.group == 0 { on_thread } else { layout.async_spans.get(item.parent).cloned() };
        if let Some(anchor) = anchor {
            layout.flows.bind(&point, anchor, sink);
        } else if !self.is_in_order || item.kind == Kind::FlowEndAhead {
            let waiting = layout.waiting.entry(item.thread).or_default();
            if waiting.len() == MAX_WAITING_POINTS {
                waiting.pop_front();
            }
            waiting.push_back(point);
        }
    }
}

fn start_ns(item: &Item) -> u64 {
    item.start_ns.max(0) as u64
}

fn inline_name(args: &[u64]) -> Option<&str> {
    if let Some(Arg::Name(name)) = Args(args).next() { Some(name) } else { None }
}
