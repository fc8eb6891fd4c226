//! An event's members, as JSON text.

use std::{borrow::Cow, ops::Range};

use super::places::{OtherMember, Places};
use crate::import::json::Json;

/// How the scanner comes by the members of the objects that it meets.
pub(super) trait Tokeniser {
    /// Gives what [`Members::parse`] gives for `rest`, which is the text from `offset` on.
    fn members_at<'a>(&mut self, offset: u64, rest: &'a [u8]) -> Option<Members<'a>>;
}

/// Tokenises each object when it is asked for.
#[derive(Default)]
pub(super) struct OnDemand {
    /// Scratch space, kept so that it is not allocated for each object.
    others: Vec<OtherMember>,
}

impl Tokeniser for OnDemand {
    fn members_at<'a>(&mut self, _offset: u64, rest: &'a [u8]) -> Option<Members<'a>> {
        self.others.clear();
        let places = Places::find(rest, &mut self.others)?;
        Members::with_places(rest, &places, &self.others)
    }
}

/// A member that is `null` counts as absent.
pub(super) struct Members<'a> {
    pub ph: Option<Json<'a>>,
    pub name: Option<Json<'a>>,
    pub cat: Option<Json<'a>>,
    pub pid: Option<Json<'a>>,
    pub tid: Option<Json<'a>>,
    pub ts: Option<Json<'a>>,
    pub dur: Option<Json<'a>>,
    pub args: Option<Json<'a>>,
    pub others: Vec<(Json<'a>, Json<'a>)>,
    /// The whole object.
    pub json: Json<'a>,
}

impl<'a> Members<'a> {
    /// Reads the object at the start of `input`, if it is JSON.
    #[inline]
    pub fn parse(input: &'a [u8]) -> Option<Self> {
        OnDemand::default().members_at(0, input)
    }

    /// Reads an object that has been tokenised, if it is UTF-8 and `input` has all of it.
    #[inline]
    pub fn with_places(input: &'a [u8], places: &Places, others: &[OtherMember]) -> Option<Self> {
        let json = str::from_utf8(input.get(..places.len)?).ok()?;
        let text = |place: &Range<usize>| Json(&json[place.clone()]);
        let member = |place: &Range<usize>| (!place.is_empty()).then(|| text(place));
        let others = others[places.others.clone()].iter();
        Some(Self {
            ph: member(&places.ph),
            name: member(&places.name),
            cat: member(&places.cat),
            pid: member(&places.pid),
            tid: member(&places.tid),
            ts: member(&places.ts),
            dur: member(&places.dur),
            args: member(&places.args),
            others: others.map(|other| (text(&other.key), text(&other.value))).collect(),
            json: Json(json),
        })
    }

    #[inline]
    pub fn other(&self, name: &str) -> Option<Json<'a>> {
        let is_named = |key: Json| key.0[1..key.0.len() - 1] == *name;
        self.others.iter().find(|&&(key, _)| is_named(key)).map(|&(_, value)| value)
    }

    /// Its pid and its tid as text. An event without a tid is on the main thread.
    #[inline]
    pub fn thread_ids(&self) -> Result<[Cow<'a, str>; 2], &'static str> {
        if [self.pid, self.tid].into_iter().flatten().any(Json::is_container) {
            return Err("its \"pid\" or \"tid\" is neither a number nor a name");
        }
        let pid = self.pid.map(id_text).unwrap_or_default();
        let tid = self.tid.map_or(pid.clone(), id_text);
        Ok([pid, tid])
    }

    #[inline]
    pub fn time_ns(&self) -> Result<Option<i64>, String> {
        let not_a_time =
            |ts: Json| format!("its \"ts\", {:.30}, is not a time in microseconds", ts.0);
        self.ts.map(|ts| ts.nanoseconds().ok_or_else(|| not_a_time(ts))).transpose()
    }
}

#[inline]
pub(super) fn text(member: Option<Json>) -> Cow<str> {
    member.map(Json::text).unwrap_or_default()
}

/// A writer that has only floats means 2 by `2.0`.
#[inline]
pub(super) fn id_text(id: Json) -> Cow<str> {
    Json(id.0.strip_suffix(".0").unwrap_or(id.0)).text()
}

/// An id in one spelling, since `26` and `"0x1a"` are the same.
pub(super) fn canonical_id(id: Json) -> Cow<str> {
    let text = id_text(id);
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    let number = digits.and_then(|digits| u128::from_str_radix(digits, 16).ok());
    number.map_or(text, |number| number.to_string().into())
}
