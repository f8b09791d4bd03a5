//! Turns a list of fields into the code that writes and reads them. The encoding is postcard's.

use std::sync::Arc;

use pointsman_protocol::Name;

pub(super) trait Stored: Sized {
    fn write(&self, bytes: &mut Vec<u8>);

    /// Takes one value off the front of `bytes`.
    fn read(bytes: &mut &[u8]) -> Option<Self>;
}

/// Lays a struct out as its fields, in this order. A field that is added to the struct, or changes its type,
/// stops the build here, so the format cannot change by accident.
macro_rules! structs {
    ($($name:ty { $($field:tt: $type:ty),* $(,)? })*) => {$(
        impl Stored for $name {
            fn write(&self, bytes: &mut Vec<u8>) {
                $(<$type>::write(&self.$field, bytes);)*
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: <$type>::read(bytes)?),* })
            }
        }
    )*};
}

/// The same for a struct with one field that is stored apart, and is empty when the rest has been read.
macro_rules! heads {
    ($($name:ty { $($field:tt: $type:ty),* $(,)? } without $apart:ident)*) => {$(
        impl Stored for $name {
            fn write(&self, bytes: &mut Vec<u8>) {
                $(<$type>::write(&self.$field, bytes);)*
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: <$type>::read(bytes)?,)* $apart: Default::default() })
            }
        }
    )*};
}

/// The same for a struct that often has its default value, which then takes one byte.
macro_rules! sparse_structs {
    ($($name:ty { $($field:tt: $type:ty),* $(,)? })*) => {$(
        impl Stored for $name {
            fn write(&self, bytes: &mut Vec<u8>) {
                let is_default = *self == Self::default();
                is_default.write(bytes);
                if !is_default {
                    $(<$type>::write(&self.$field, bytes);)*
                }
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(if bool::read(bytes)? { Self::default() } else { Self { $($field: <$type>::read(bytes)?),* } })
            }
        }
    )*};
}

/// Lays an enum out as one byte for its variant, and then that variant's fields.
macro_rules! enums {
    ($($name:ty { $($tag:literal => $variant:ident $({ $($field:ident: $type:ty),* })?),* $(,)? })*) => {$(
        impl Stored for $name {
            fn write(&self, bytes: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $({ $($field),* })? => {
                        bytes.push($tag);
                        $($(<$type>::write($field, bytes);)*)?
                    })*
                }
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                match u8::read(bytes)? {
                    $($tag => Some(Self::$variant $({ $($field: <$type>::read(bytes)?),* })?),)*
                    _ => None,
                }
            }
        }
    )*};
}

pub(super) use {enums, heads, sparse_structs, structs};

/// Encodes primitives by hand. A commit over many keys writes a hundred numbers for each event, which is slow
/// through serde.
macro_rules! primitives {
    ($($($type:ty),* => |$value:ident, $bytes:ident| $write:expr;)*) => {$($(
        impl Stored for $type {
            #[inline]
            fn write(&self, $bytes: &mut Vec<u8>) {
                let $value = self;
                $write
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
                *bytes = rest;
                Some(value)
            }
        }
    )*)*};
}

primitives! {
    bool => |value, bytes| bytes.push(u8::from(*value));
    i8, u8, f32, f64 => |value, bytes| bytes.extend_from_slice(&value.to_le_bytes());
    u32, u64, u128, usize => |value, bytes| {
        let mut rest = *value;
        while rest >= 0x80 {
            bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        bytes.push(rest as u8);
    };
    Name, Arc<str> => |value, bytes| {
        value.len().write(bytes);
        bytes.extend_from_slice(value.as_bytes());
    };
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.is_some().write(bytes);
        self.iter().for_each(|value| value.write(bytes));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        if bool::read(bytes)? { T::read(bytes).map(Some) } else { Some(None) }
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.0.write(bytes);
        self.1.write(bytes);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::read(bytes)?, B::read(bytes)?))
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.len().write(bytes);
        self.iter().for_each(|item| item.write(bytes));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let length = usize::read(bytes)?;
        let mut items = Self::with_capacity(length.min(bytes.len()));
        for _ in 0..length {
            items.push(T::read(bytes)?);
        }
        Some(items)
    }
}

impl<T: Stored, const N: usize> Stored for [T; N] {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.iter().for_each(|item| item.write(bytes));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let items: [Option<T>; N] = std::array::from_fn(|_| T::read(bytes));
        items.iter().all(Option::is_some).then(|| items.map(|item| item.expect("all were read")))
    }
}

impl<T: Stored> Stored for Arc<T> {
    fn write(&self, bytes: &mut Vec<u8>) {
        T::write(self, bytes);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        T::read(bytes).map(Arc::new)
    }
}
