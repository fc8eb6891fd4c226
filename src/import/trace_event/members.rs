//! An event's members, as JSON text.

use std::{borrow::Cow, ops::Range};

use crate::import::json::{Json, strict};

/// Where an object's keys and values are.
pub(super) type Places = Vec<(Range<usize>, Range<usize>)>;

/// A member that is `null` counts as absent.
#[derive(Default)]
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
    /// Reads the object at the start of `input`, if it is JSON. `places` is scratch space.
    #[inline]
    pub fn parse(input: &'a [u8], places: &mut Places) -> Option<Self> {
        places.clear();
        let len = strict::object(input, |key, value| places.push((key, value)))?;
        let json = str::from_utf8(&input[..len]).ok()?;
        let mut members = Self { json: Json(json), ..Self::default() };
        for (key, value) in places.drain(..) {
            let key = Json(&json[key]);
            let value = Json(&json[value]);
            match key.0.as_bytes() {
                _ if value.0 == "null" => {}
                br#""ph""# => members.ph = Some(value),
                br#""name""# => members.name = Some(value),
                br#""cat""# => members.cat = Some(value),
                br#""pid""# => members.pid = Some(value),
                br#""tid""# => members.tid = Some(value),
                br#""ts""# => members.ts = Some(value),
                br#""dur""# => members.dur = Some(value),
                br#""args""# => members.args = Some(value),
                _ => members.others.push((key, value)),
            }
        }
        Some(members)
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
