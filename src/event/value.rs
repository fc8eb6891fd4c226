//! The values that an event can carry.

use std::{borrow::Cow, rc::Rc, sync::Arc};

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RecordedValue<'a> {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Str(&'a str),
}

/// A type that can be an event's argument: an integer of up to 64 bits, a float, a `bool`, a
/// string, or a reference to one of these. It is not meant to be implemented elsewhere.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a trace argument",
    note = "pass an integer, a float, a bool or a string, for instance with `format!`"
)]
pub trait Argument {
    #[doc(hidden)]
    fn to_value(&self) -> RecordedValue<'_>;
}

#[doc(hidden)]
#[diagnostic::on_unimplemented(message = "a counter's value must be a number, not `{Self}`")]
pub trait Number: Argument {}

macro_rules! numbers {
    ($variant:ident($wide:ty): $($narrow:ty),*) => {$(
        impl Argument for $narrow {
            #[inline]
            fn to_value(&self) -> RecordedValue<'_> {
                RecordedValue::$variant(*self as $wide)
            }
        }
        impl Number for $narrow {}
    )*};
}
numbers!(Signed(i64): i8, i16, i32, i64, isize);
numbers!(Unsigned(u64): u8, u16, u32, u64, usize);
numbers!(Float(f64): f32, f64);
impl<T: Number> Number for &T {}
impl<T: Number> Number for &mut T {}

macro_rules! strings {
    ($($string:ty),*) => {$(
        impl Argument for $string {
            #[inline]
            fn to_value(&self) -> RecordedValue<'_> {
                RecordedValue::Str(self)
            }
        }
    )*};
}
strings!(str, String, Cow<'_, str>, Box<str>, Rc<str>, Arc<str>);

impl Argument for bool {
    #[inline]
    fn to_value(&self) -> RecordedValue<'_> {
        RecordedValue::Bool(*self)
    }
}

impl<T: Argument + ?Sized> Argument for &T {
    #[inline]
    fn to_value(&self) -> RecordedValue<'_> {
        T::to_value(self)
    }
}

impl<T: Argument + ?Sized> Argument for &mut T {
    #[inline]
    fn to_value(&self) -> RecordedValue<'_> {
        T::to_value(self)
    }
}
