//! The static behind each use of a macro, and the calls that the macros expand to.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{
    async_span::AsyncSpan, link, memory::span_counts::Uncounted, segment::DropCause, span::Span,
    thread,
};
use crate::event::{
    args::{Arg, Encode, Key},
    category_filter::METADATA,
    record::Kind,
    site::{ALERT, Site, SiteId},
    value::RecordedValue,
};

/// Whether a session wants a call site's events, and the site's id.
#[derive(Debug, Default)]
pub(crate) struct Switch {
    /// The id while the site is on and zero otherwise, so that one load answers both questions.
    id_if_on: AtomicU32,
    id: AtomicU32,
}

/// How a macro's call site begins: the process may be meant to join a daemon first.
const UNDECIDED: u32 = u32::MAX;

impl Switch {
    pub fn reset(&self) {
        self.id.store(0, Relaxed);
        self.id_if_on.store(0, Relaxed);
    }

    /// It is only for a macro's call site, which knows what to do then.
    pub fn make_undecided(&self) {
        self.id_if_on.store(UNDECIDED, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> Option<SiteId> {
        SiteId::new(self.id_if_on.load(Relaxed))
    }

    /// Unlike a macro, its caller cannot have the program join its launcher.
    #[inline]
    pub fn get_if_decided(&self) -> Option<SiteId> {
        self.get().filter(|site| site.get() != UNDECIDED)
    }

    /// The id whether the site is on or off, once it has one.
    pub fn id(&self) -> Option<SiteId> {
        SiteId::new(self.id.load(Relaxed))
    }

    pub fn set(&self, id: SiteId, on: bool) {
        self.id.store(id.get(), Relaxed);
        self.id_if_on.store(if on { id.get() } else { 0 }, Relaxed);
    }
}

/// Gathered by the linker, so every call site is known before its code first runs.
#[allow(unsafe_code, reason = "the attribute names a link section")]
#[linkme::distributed_slice]
pub static CDP_TRACE_CALL_SITES: [CallSite];

#[doc(hidden)]
#[derive(Debug)]
pub struct CallSite {
    pub(crate) switch: Switch,
    category: &'static str,
    name: &'static str,
    keys: &'static [&'static str],
    file: &'static str,
    line: u32,
}

#[doc(hidden)]
impl CallSite {
    pub const fn new(
        category: &'static str,
        name: &'static str,
        keys: &'static [&'static str],
        (file, line): (&'static str, u32),
    ) -> Self {
        let switch = Switch { id_if_on: AtomicU32::new(UNDECIDED), id: AtomicU32::new(0) };
        Self { switch, category, name, keys, file, line }
    }

    #[inline(always)]
    pub fn enabled(&self) -> Option<Enabled> {
        let site = self.switch.get()?;
        if site.get() == UNDECIDED { self.decide() } else { Some(Enabled(site)) }
    }

    #[cold]
    fn decide(&self) -> Option<Enabled> {
        let _uncounted = Uncounted::begin();
        link::join_if_launched();
        _ = self.switch.id_if_on.compare_exchange(UNDECIDED, 0, Relaxed, Relaxed);
        self.switch.get().map(Enabled)
    }

    pub(crate) fn describe(&self) -> Site {
        let keys = self.keys.iter().map(|key| key.strip_prefix("r#").unwrap_or(key).into());
        Site {
            category: self.category.into(),
            name: self.name.into(),
            file: self.file.into(),
            line: self.line,
            keys: keys.collect(),
        }
    }
}

/// What one use of a macro adds to its call site: a run-time name, and a value for each key.
#[derive(Debug)]
pub struct MacroArguments<'a, const N: usize>(pub Option<&'a str>, pub [RecordedValue<'a>; N]);

impl<const N: usize> MacroArguments<'_, N> {
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(Arg)) {
        if let Some(name) = self.0 {
            visit(Arg::Name(name));
        }
        // Spelled out, because in a loop each value's type is looked up at run time.
        self.visit_value(0, &mut visit);
        self.visit_value(1, &mut visit);
        self.visit_value(2, &mut visit);
        self.visit_value(3, &mut visit);
        for index in 4..N {
            self.visit_value(index, &mut visit);
        }
    }

    #[inline(always)]
    fn visit_value(&self, index: usize, visit: &mut impl FnMut(Arg)) {
        if let Some(&value) = self.1.get(index) {
            visit(Arg::Field(Key::Index(index as u16), value));
        }
    }
}

impl<const N: usize> Encode for MacroArguments<'_, N> {
    #[inline(always)]
    fn words(&self) -> usize {
        let mut words = 0;
        self.for_each(
            #[inline(always)]
            |arg| words += arg.words(),
        );
        words
    }

    #[inline(always)]
    fn encode(&self, put: &mut impl FnMut(u64)) {
        self.for_each(
            #[inline(always)]
            |arg| arg.encode(put),
        );
    }
}

/// A call site that was found switched on.
#[derive(Clone, Copy, Debug)]
pub struct Enabled(SiteId);

impl Enabled {
    #[inline(always)]
    pub fn span<const N: usize>(self, fields: MacroArguments<N>) -> Span {
        let begun = thread::with_writer(
            self.0,
            DropCause::NoRing,
            #[inline(always)]
            |writer| writer.begin(self.0, &fields),
        );
        Span::new(begun.flatten())
    }

    pub fn async_span<const N: usize>(
        self,
        fields: MacroArguments<N>,
        parent: Option<&AsyncSpan>,
    ) -> AsyncSpan {
        AsyncSpan::begin(self.0, parent, &fields)
    }

    #[inline]
    pub fn instant<const N: usize>(self, fields: MacroArguments<N>) {
        self.point(Kind::Instant, &fields);
    }

    #[inline]
    pub fn counter(self, fields: MacroArguments<1>) {
        self.point(Kind::Counter, &fields);
    }

    pub(super) fn urgent_instant<const N: usize>(self, fields: MacroArguments<N>) {
        thread::with_writer(self.0, DropCause::NoRing, |writer| {
            writer.urgent_instant(self.0, &fields)
        });
    }

    #[inline(always)]
    fn point(self, kind: Kind, args: &impl Encode) {
        thread::with_writer(self.0, DropCause::NoRing, |writer| {
            writer.event(kind, self.0, [], args)
        });
    }
}

/// Fires the triggers that recordings have for this name, and leaves an instant in every trace.
///
/// ```
/// cdp_trace::alert("slow");
/// ```
#[allow(unsafe_code, reason = "the call site names a link section")]
pub fn alert(name: &str) {
    crate::__event!(@site urgent_instant(), (), METADATA, ALERT, None, name = name);
}
