//! The messages of cdp-trace's own domains, `Recording` and `Inventory`, as types.
//!
//! The server and the command line both use them, so neither can spell a member differently from
//! the other. `protocol/cdp.json` describes the same messages for other clients.

pub(crate) mod inventory;
pub(crate) mod recording;
mod trigger;

use std::time::Duration;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned},
};
use serde_json::Value;

use super::{
    error::Result,
    params::{FromParam, Params},
};

/// A command's parameters.
pub(crate) trait Method: Serialize {
    const NAME: &str;
    type Reply: Serialize + DeserializeOwned;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NoReply {}

/// A time, which the protocol gives in seconds.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Seconds(pub Duration);

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_f64(self.0.as_secs_f64())
    }
}

impl TryFrom<f64> for Seconds {
    type Error = std::time::TryFromFloatSecsError;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        Duration::try_from_secs_f64(seconds).map(Self)
    }
}

impl FromParam for Seconds {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        Duration::from_param(value, path).map(Self)
    }
}

/// Has a client read a value by the server's own rules.
fn deserialize_as_param<'a, T: FromParam, D: Deserializer<'a>>(
    input: D,
    name: &str,
) -> Result<T, D::Error> {
    T::from_param(Value::deserialize(input)?, name)
        .map_err(|error| de::Error::custom(error.message))
}

/// A member of a command's parameters. It is required unless it is an `Option`.
trait ParamMember: Sized {
    fn read(params: &mut Params, name: &str) -> Result<Self>;

    fn is_absent(&self) -> bool {
        false
    }
}

impl<T: FromParam> ParamMember for T {
    fn read(params: &mut Params, name: &str) -> Result<Self> {
        params.required(name)
    }
}

impl<T: FromParam> ParamMember for Option<T> {
    fn read(params: &mut Params, name: &str) -> Result<Self> {
        params.optional(name)
    }

    fn is_absent(&self) -> bool {
        self.is_none()
    }
}

/// Defines what a client sends. The server reads it with [`Params`] and not with serde, so that a
/// mistake is reported in Chromium's words.
macro_rules! parameters {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$doc:meta])* $member:ident: $kind:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub(crate) struct $name {$(
            $(#[$doc])*
            #[serde(skip_serializing_if = "super::ParamMember::is_absent")]
            pub $member: $kind,
        )*}

        super::members! { $name { $($member,)* } }
    )*};
}

/// Has the server read a struct's members, under their names in camelCase.
macro_rules! members {
    ($name:ident { $($member:ident,)* }) => {
        impl $crate::server::params::FromParam for $name {
            fn from_param(value: serde_json::Value, path: &str) -> $crate::server::error::Result<Self> {
                use $crate::server::params;
                let _members = &mut params::Params::from_param(value, path)?;
                Ok(Self {$(
                    $member: super::ParamMember::read(_members, &params::camel_case(stringify!($member)))?,
                )*})
            }
        }
    };
}

/// Defines what the server sends.
macro_rules! replies {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$doc:meta])* $member:ident: $kind:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub(crate) struct $name { $($(#[$doc])* pub $member: $kind,)* }
    )*};
}

macro_rules! methods {
    ($($name:literal: $parameters:ident -> $reply:ty;)*) => {$(
        impl super::Method for $parameters {
            const NAME: &str = $name;
            type Reply = $reply;
        }
    )*};
}

use members;
use methods;
use parameters;
use replies;
