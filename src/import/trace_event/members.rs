//! An event's members, as JSON text.

use std::borrow::Cow;

use crate::import::{
    Rejection,
    json::{Json, strict},
};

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
    /// Reads the object at the start of `input`, if it is JSON.
    pub fn parse(input: &'a str) -> Option<Self> {
        let mut members = Self::default();
        members.read(input).then_some(members)
    }

    /// Like [`parse`](Self::parse), without a copy of all the members. Returns whether it is JSON.
    #[inline]
    pub fn read(&mut self, input: &'a str) -> bool {
        let len = strict::object(input.as_bytes(), |key, value| {
            let value = Json(&input[value]);
            let member = match &input.as_bytes()[key.clone()] {
                _ if value.0 == "null" => return,
                br#""ph""# => &mut self.ph,
                br#""name""# => &mut self.name,
                br#""cat""# => &mut self.cat,
                br#""pid""# => &mut self.pid,
                br#""tid""# => &mut self.tid,
                br#""ts""# => &mut self.ts,
                br#""dur""# => &mut self.dur,
                br#""args""# => &mut self.args,
                _ => return self.others.push((Json(&input[key]), value)),
            };
            *member = Some(value);
        });
        self.json = Json(&input[..len.unwrap_or(0)]);
        len.is_some()
    }

    #[inline]
    pub fn other(&self, name: &str) -> Option<Json<'a>> {
        let is_named = |key: Json| key.0[1..key.0.len() - 1] == *name;
        self.others.iter().find(|&&(key, _)| is_named(key)).map(|&(_, value)| value)
    }

    /// Its pid and its tid as text. An event without a tid is on the main thread.
    #[inline]
    pub fn thread_ids(&self) -> Result<[Cow<'a, str>; 2], Rejection> {
        if [self.pid, self.tid].into_iter().flatten().any(Json::is_container) {
            return Err("its \"pid\" or \"tid\" is neither a number nor a name".into());
        }
        let pid = self.pid.map(id_text).unwrap_or_default();
        let tid = self.tid.map_or(pid.clone(), id_text);
        Ok([pid, tid])
    }

    #[inline]
    pub fn time_ns(&self) -> Result<Option<i64>, Rejection> {
        let not_a_time =
            |ts: Json| format!("its \"ts\", {:.30}, is not a time in microseconds", ts.0);
        self.ts.map(|ts| ts.nanoseconds().ok_or_else(|| not_a_time(ts).into())).transpose()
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

/// An id, whatever its spelling, since `26` and `"0x1a"` are the same.
#[derive(Hash)]
pub(super) enum CanonicalId<'a> {
    Number(u128),
    Text(Cow<'a, str>),
}

#[inline]
pub(super) fn canonical_id(id: Json) -> CanonicalId {
    let text = id_text(id);
    let number = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u128::from_str_radix(digits, 16).ok(),
        // No other spelling is taken for a number, so that `007` and `+7` stay apart from `7`.
        None if text.len() > 1 && text.starts_with(['0', '+']) => None,
        None => text.parse().ok(),
    };
    number.map_or(CanonicalId::Text(text), CanonicalId::Number)
}
