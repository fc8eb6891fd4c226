//! Makes items of events.

use std::{borrow::Cow, io};

use super::{
    arguments::{fields, keep_other_members, series},
    input::Input,
    members::{Json, Members, microseconds, with_members},
    scanner::{self, Found},
    tally::Tally,
};
use crate::{
    event::{
        args::{Arg, Encode},
        category_filter::METADATA,
    },
    sources::feed::{Clocks, Item, Kind, Names, hash},
};

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    File,
    /// Times since 1970 are moved to the monotonic clock.
    Live(Clocks),
    /// Each event also keeps its text, to be written as it came.
    Browser,
}

pub(super) type Emit<'a> = &'a mut dyn FnMut(&Item, &[u64]) -> io::Result<()>;

pub(super) struct Reader<'a> {
    pub names: &'a mut Names,
    pub origin: Origin,
    /// Keeps the ids of one input apart from those of another.
    pub scope: u64,
    /// How many events there have been.
    pub count: &'a mut u64,
}

type Rejection = Cow<'static, str>;

impl Reader<'_> {
    /// The inner error says that the input is something else.
    pub fn read(&mut self, input: Input, emit: Emit) -> io::Result<Result<Tally, String>> {
        let (mut tally, mut args) = (Tally::default(), Vec::new());
        let outcome = scanner::scan(input, &mut tally, &mut |found, tally| {
            args.clear();
            *self.count += 1;
            match self.item(&found, &mut args, tally) {
                Ok(item) => {
                    tally.accepted += 1;
                    let Some(item) = item else { return Ok(()) };
                    emit(&item, &args)?;
                    args.clear();
                    self.flow_of_span(found.members, &item, &mut args)
                        .map_or(Ok(()), |it| emit(&it, &args))
                }
                Err(reason) => {
                    tally.reject(found.offset, reason);
                    Ok(())
                }
            }
        })?;
        Ok(outcome.map(|()| tally))
    }

    #[inline]
    fn item(
        &mut self,
        found: &Found,
        args: &mut Vec<u64>,
        tally: &mut Tally,
    ) -> Result<Option<Item>, Rejection> {
        let (members, is_browser) = (found.members, matches!(self.origin, Origin::Browser));
        if [members.pid, members.tid].into_iter().flatten().any(Json::is_container) {
            return Err("its \"pid\" or \"tid\" is neither a number nor a name".into());
        }
        let (pid, phase) = (members.pid.map(id_text).unwrap_or_default(), text(members.ph));
        let thread = self.names.thread(&pid, &members.tid.map_or(pid.clone(), id_text));
        if let (None, Some(alert)) = (members.ph, members.other("alert")) {
            return match self.origin {
                Origin::Live(_) => Ok(Some(self.names.alert(&alert.text(), thread, args))),
                _ => Err("it has no \"ph\"".into()),
            };
        }
        let (mut name, category) = (text(members.name), text(members.cat));
        tally.admits_losses |= name == "data_loss" && category == METADATA;
        let mut item = Item { thread, order: *self.count, ..Item::default() };
        item.kind = match &*phase {
            "X" => Kind::Span,
            "B" | "b" => Kind::Begin,
            "E" | "e" => Kind::End,
            "I" | "i" | "n" => Kind::Instant,
            "C" => Kind::Counter,
            "s" if !is_browser => Kind::FlowStart,
            "t" if !is_browser => Kind::FlowStep,
            "f" if !is_browser && text(members.other("bp")) == "e" => Kind::FlowEnd,
            "f" if !is_browser => Kind::FlowEndAhead,
            "M" if self.label(&name, members, thread) => {
                return Ok(is_browser.then(|| self.opaque(found, "", item, args)));
            }
            _ if is_browser || matches!(phase.as_bytes(), [b'!'..=b'~']) => Kind::Opaque,
            _ => return Err(format!("\"{phase:.20}\" is not a phase").into()),
        };
        item.start_ns = match members.ts {
            _ if phase == "M" => Item::TIMELESS,
            Some(ts) => self.time(ts)?,
            None if item.kind == Kind::Opaque => Item::TIMELESS,
            None => return Err("it has no \"ts\"".into()),
        };
        let modelled = self.model(found, &phase, &pid, &mut item, tally);
        if item.kind == Kind::Opaque || is_browser && modelled.is_err() {
            return Ok(Some(self.opaque(found, &phase, item, args)));
        }
        modelled?;
        if matches!(item.kind, Kind::Begin | Kind::End) {
            item.id = if name.is_empty() { 0 } else { hash(&name) };
        }
        if let (Kind::Counter, Some(id)) = (item.kind, members.other("id")) {
            name = format!("{name}[{}]", id.text()).into();
        }
        item.site = self.names.site(&category, &name, args);
        if item.kind == Kind::Counter {
            if !series(found, args, tally) && !is_browser {
                return Err("it is a counter with no number".into());
            }
        } else {
            members.args.into_iter().for_each(|json| fields(json, args));
        }
        match self.origin {
            Origin::Browser => Arg::Verbatim(found.members.json.0).append_to(args),
            _ => keep_other_members(members, &item, args),
        }
        Ok(Some(item))
    }

    fn time(&self, ts: Json) -> Result<i64, Rejection> {
        let ns = ts.nanoseconds();
        let ns =
            ns.ok_or_else(|| format!("its \"ts\", {:.30}, is not a time in microseconds", ts.0))?;
        match self.origin {
            Origin::Live(clocks) => Some(clocks.to_monotonic(ns)).filter(|&ns| ns >= 0),
            _ => Some(ns),
        }
        .ok_or("its \"ts\" is before this machine started".into())
    }

    /// Fills in its duration and its ids.
    #[inline]
    fn model(
        &self,
        found: &Found,
        phase: &str,
        pid: &str,
        item: &mut Item,
        tally: &mut Tally,
    ) -> Result<(), Rejection> {
        let members = found.members;
        let id = || {
            let id2 = members.other("id2");
            let local = id2.and_then(|it| it.member("local")).map(|id| (pid, id));
            let global = || Some(("", members.other("id").or_else(|| id2?.member("global"))?));
            let (pid, id) = local.or_else(global).ok_or("it has no \"id\"")?;
            let within = (self.scope, pid, text(members.cat), text(members.other("scope")));
            Ok::<_, Rejection>(hash((within, id.text())))
        };
        match (phase, members.dur.map(|dur| (dur, dur.nanoseconds()))) {
            ("X", Some((_, Some(ns @ 0..)))) => item.duration_ns = ns as u64,
            ("X", None | Some((_, Some(-1000)))) => {
                // No end has this key, so the span lasts until the trace does.
                (item.kind, item.parent) = (Kind::Begin, item.order);
                tally.warn(found.offset, "a span has no \"dur\", so it is taken to be unfinished");
            }
            ("X", Some((dur, _))) => {
                return Err(format!("its \"dur\", {:.30}, is not a duration", dur.0).into());
            }
            ("b" | "e" | "n", _) => {
                item.group = id()?;
                (item.id, item.parent) = (item.group, item.group);
            }
            ("s" | "t" | "f", _) => item.id = id()?,
            _ => {}
        }
        Ok(())
    }

    /// Returns whether the metadata was a name.
    fn label(&mut self, kind: &str, members: &Members, thread: u32) -> bool {
        let thread = self.names.label(thread);
        let label = match (kind, &thread.process) {
            ("thread_name", _) => &thread.name,
            ("process_name", Some(process)) => &process.name,
            _ => return false,
        };
        members
            .args
            .and_then(|args| args.member("name"))
            .map(|name| label.set(&name.text()))
            .is_some()
    }

    fn opaque(&mut self, found: &Found, phase: &str, item: Item, args: &mut Vec<u64>) -> Item {
        let Members { pid, tid, ts, cat, .. } = *found.members;
        let name = text(found.members.name);
        let kind = if phase.is_empty() { String::new() } else { format!("phase {phase:.8}") };
        let site =
            self.names.site(&if phase == "M" { METADATA.into() } else { text(cat) }, &kind, args);
        if args.is_empty() {
            Arg::Name(&name).append_to(args);
        }
        let thread = self.names.label(item.thread);
        let ids = [
            ("pid", pid, thread.process.as_ref().map_or(0, |it| it.pid)),
            ("tid", tid, thread.tid),
        ];
        let moved = ids.into_iter().filter(|&(key, given, id)| {
            given.map_or(key == "pid", |given| given.0 != id.to_string())
        });
        let mut changes = Vec::from_iter(moved.map(|(key, _, id)| (key, id.to_string())));
        if item.start_ns != Item::TIMELESS
            && ts.is_some_and(|ts| ts.is_string() || ts.nanoseconds() != Some(item.start_ns))
        {
            changes.push(("ts", microseconds(item.start_ns)));
        }
        let json = match self.origin {
            Origin::Browser => found.members.json.0.into(),
            _ if changes.is_empty() => found.members.json.tidy(),
            _ => with_members(Json(&found.members.json.tidy()), &changes).into(),
        };
        Arg::Verbatim(&json).append_to(args);
        Item { kind: Kind::Opaque, site, duration_ns: 0, ..item }
    }

    #[inline]
    fn flow_of_span(
        &mut self,
        members: &Members,
        span: &Item,
        args: &mut Vec<u64>,
    ) -> Option<Item> {
        let id = members.other("bind_id").filter(|_| !matches!(self.origin, Origin::Browser))?;
        let kind = match ["flow_in", "flow_out"].map(|key| text(members.other(key)) == "true") {
            _ if span.kind == Kind::Opaque => return None,
            [false, true] => Kind::FlowStart,
            [true, true] => Kind::FlowStep,
            [true, false] => Kind::FlowEnd,
            [false, false] => return None,
        };
        let (site, id) = (self.names.site("", "flow", args), hash((self.scope, id.text())));
        // With its span's duration, it sorts ahead of any child that begins at the same time.
        Some(Item { kind, site, id, ..*span })
    }
}

#[inline]
fn text(member: Option<Json>) -> Cow<str> {
    member.map(Json::text).unwrap_or_default()
}

/// A writer that has only floats means 2 by `2.0`.
#[inline]
fn id_text(id: Json) -> Cow<str> {
    Json(id.0.strip_suffix(".0").unwrap_or(id.0)).text()
}
