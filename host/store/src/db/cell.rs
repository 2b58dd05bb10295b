//! A value on its way into a statement.

use std::borrow::Cow;

use onceward_engine::Name;
use sqlx::{Arguments, Encode, Type};

/// A null has a type too, since PostgreSQL asks for one.
#[derive(Clone, Debug)]
pub(crate) enum Cell<'a> {
    Integer(Option<i64>),
    Real(Option<f64>),
    Text(Option<Cow<'a, str>>),
    Bytes(Option<Cow<'a, [u8]>>),
}

/// An array of cells, from values of any of the types below.
macro_rules! cells {
    ($($value:expr),* $(,)?) => { [$($crate::db::Cell::from($value)),*] };
}
pub(crate) use cells;

macro_rules! cell_from {
    ($($type:ty => $variant:ident($convert:expr),)*) => {$(
        impl<'a> From<$type> for Cell<'a> {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl<'a> From<Option<$type>> for Cell<'a> {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )*};
}

cell_from! {
    i64 => Integer(i64::from),
    i32 => Integer(i64::from),
    u32 => Integer(i64::from),
    bool => Integer(i64::from),
    f64 => Real(f64::from),
    &'a str => Text(Cow::Borrowed),
    &'a Name => Text(|name| Cow::Borrowed(&**name)),
    String => Text(Cow::Owned),
    &'a [u8] => Bytes(Cow::Borrowed),
    Vec<u8> => Bytes(Cow::Owned),
}

impl Cell<'_> {
    pub(super) fn add_to<A: Arguments>(&self, arguments: &mut A) -> sqlx::Result<()>
    where
        for<'e> Option<i64>: Encode<'e, A::Database> + Type<A::Database>,
        for<'e> Option<f64>: Encode<'e, A::Database> + Type<A::Database>,
        for<'e> Option<&'e str>: Encode<'e, A::Database> + Type<A::Database>,
        for<'e> Option<&'e [u8]>: Encode<'e, A::Database> + Type<A::Database>,
    {
        match self {
            Self::Integer(value) => arguments.add(*value),
            Self::Real(value) => arguments.add(*value),
            Self::Text(value) => arguments.add(value.as_deref()),
            Self::Bytes(value) => arguments.add(value.as_deref()),
        }
        .map_err(sqlx::Error::Encode)
    }
}
