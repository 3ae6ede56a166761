//! Reads with serde in an amount of memory that follows the length of the text.
//!
//! In a list, `{}` is three bytes that become hundreds, since fields have defaults. Limits on each
//! list would not do, because lists are nested in others that a merge can make as long as it likes.
//! So this stands between the format and our types, and adds up the text that it has seen and the
//! memory that this has become. It covers every list and map, also those that are added later.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, Visitor};

use crate::headroom::can_allocate;

/// The most bytes of items for each byte of text. The densest that is ever written, an empty level
/// of a tail, has 8.
const ITEMS_PER_BYTE: u64 = 16;
/// The same with the spare room around the items. A level of a tail that has one band takes 55.
const MEMORY_PER_BYTE: u64 = 64;
/// So much text is taken as seen from the start, so that no small file is refused.
const FREE_TEXT: u64 = 1 << 19;
/// Each time that this much more is used, we ask whether there is room to go on.
const STRIDE: u64 = 8 << 20;
/// How many entries a node of a `BTreeMap` has room for. It is at least half full, unless it is the first.
const NODE: u64 = 11;

pub(super) const OUT_OF_MEMORY: &str = "there is not enough memory to read it";

#[derive(Debug, Default)]
pub(crate) struct Meter {
    /// The length of the shortest JSON for what has been read.
    text: Cell<u64>,
    items: Cell<u64>,
    memory: Cell<u64>,
}

impl Meter {
    pub(crate) fn new() -> Self {
        Self { text: FREE_TEXT.into(), ..Self::default() }
    }

    pub(crate) fn around<T>(&self, inner: T) -> Metered<'_, T> {
        Metered { inner, meter: self }
    }

    fn see(&self, text: u64) {
        self.text.set(self.text.get() + text);
    }

    /// Counts an item of this size, for which so much `memory` is about to be allocated.
    fn take<E: Error>(&self, item: u64, memory: u64) -> Result<(), E> {
        self.items.set(self.items.get() + item);
        let before = self.memory.replace(self.memory.get() + memory);
        if self.items.get() > ITEMS_PER_BYTE * self.text.get()
            || self.memory.get() > MEMORY_PER_BYTE * self.text.get()
        {
            return Err(E::custom("it has more empty entries than any program writes"));
        }
        // The half is for checking and sorting what has been read.
        let room = 2 * (STRIDE + memory) + before / 2;
        if before / STRIDE < self.memory.get() / STRIDE && !can_allocate(room) {
            return Err(E::custom(OUT_OF_MEMORY));
        }
        Ok(())
    }
}

/// A deserializer or a seed, whose lists and maps are counted.
pub(crate) struct Metered<'a, T> {
    inner: T,
    meter: &'a Meter,
}

/// A visitor, or its access to the parts of a value.
struct Parts<'a, T> {
    inner: T,
    meter: &'a Meter,
    /// False for a struct or a tuple, whose parts take no memory but its own.
    is_collection: bool,
    count: u64,
    key_bytes: u64,
}

impl<'a, T> Parts<'a, T> {
    fn new(inner: T, meter: &'a Meter, is_collection: bool) -> Self {
        Self { inner, meter, is_collection, count: 0, key_bytes: 0 }
    }
}

macro_rules! ask_for {
    ($is_collection:literal: $($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method($($argument,)* Parts::new(visitor, self.meter, $is_collection))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Metered<'_, D> {
    type Error = D::Error;

    ask_for! { true: deserialize_seq() deserialize_map() deserialize_any() }
    ask_for! { false:
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit() deserialize_identifier()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_ignored_any(visitor)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Metered<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.meter.around(input))
    }
}

/// Each is given with the length of its text. serde turns the narrower kinds of value into these.
macro_rules! visit {
    ($($method:ident($($value:ident: $type:ty)?) $text:expr;)*) => {$(
        fn $method<E: Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            self.meter.see($text);
            self.inner.$method($($value)?)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Parts<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    visit! {
        visit_none() 4;
        visit_unit() 4;
        visit_bool(value: bool) 4;
        visit_f64(value: f64) 1;
        visit_i64(value: i64) 1;
        visit_i128(value: i128) 1;
        visit_u64(value: u64) u64::from(value.max(1).ilog10()) + 1;
        visit_u128(value: u128) u64::from(value.max(1).ilog10()) + 1;
        visit_bytes(value: &[u8]) value.len() as u64;
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<V::Value, E> {
        self.meter.see(value.len() as u64 + 2);
        self.meter.take(0, value.len() as u64)?;
        self.inner.visit_str(value)
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(self.meter.around(input))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, input: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(self.meter.around(input))
    }

    /// No variant of ours holds more than a number.
    fn visit_enum<A: EnumAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        self.meter.see(5);
        self.inner.visit_enum(access)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        self.meter.see(1);
        self.inner.visit_seq(Parts::new(access, self.meter, self.is_collection))
    }

    fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        self.meter.see(1);
        self.inner.visit_map(Parts::new(access, self.meter, self.is_collection))
    }
}

/// It gives no hint of a length, so a `Vec` has room for four items, and then doubles.
impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Parts<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let Some(item) = self.inner.next_element_seed(self.meter.around(seed))? else {
            self.meter.see(u64::from(self.count == 0));
            return Ok(None);
        };
        self.meter.see(1);
        if self.is_collection {
            let size = size_of::<S::Value>() as u64;
            let new_room = match self.count {
                0 => 4,
                full @ 4.. if full.is_power_of_two() => full,
                _ => 0,
            };
            self.meter.take(size, new_room * size)?;
        }
        self.count += 1;
        Ok(Some(item))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Parts<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let key = self.inner.next_key_seed(self.meter.around(seed))?;
        self.meter.see(if key.is_some() { 2 } else { u64::from(self.count == 0) });
        self.key_bytes = size_of::<S::Value>() as u64;
        Ok(key)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let value = self.inner.next_value_seed(self.meter.around(seed))?;
        if self.is_collection {
            let size = self.key_bytes + size_of::<S::Value>() as u64;
            let new_room = match self.count {
                0 => NODE,
                1..NODE => 0,
                _ => 2,
            };
            self.meter.take(size, new_room * size)?;
        }
        self.count += 1;
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::snapshot::stored::Unmetered;
    use crate::snapshot::{self, Capture, CapturedCall, Example, Labels, Name, Part, Point, Step};
    use crate::{Device, Distribution};

    /// Reads a long list of `item`, which the free text does little to pay for.
    fn list_is_read<T: DeserializeOwned>(item: &str) -> bool {
        let (json, meter) = (format!("[{}]", [item; 129].join(",")), Meter::default());
        meter.see(item.len() as u64 * 4);
        let mut input = serde_json::Deserializer::from_str(&json);
        let read: Result<Vec<T>, _> = serde::Deserialize::deserialize(meter.around(&mut input));
        assert!(meter.text.get() <= (json.len() + item.len() * 4) as u64);
        read.is_ok()
    }

    fn is_read_back<T: DeserializeOwned + serde::Serialize>(item: T) -> bool {
        list_is_read::<T>(&serde_json::to_string(&item).unwrap())
    }

    /// A file is made of these, so if each is within the limits, a file of any length is.
    #[test]
    fn the_least_that_is_ever_written_of_each_item_is_within_the_limits() {
        use std::collections::BTreeMap;
        let one_call = Distribution::new(Default::default(), [(0, 1)], 0, (0, 0));
        let level = BTreeMap::from([(0u32, Part { calls: 1, ..Part::default() })]);
        let fields = snapshot::Values::from([("a".into(), String::new())]);
        assert!(is_read_back(vec![level; 64]));
        assert!(is_read_back(vec![BTreeMap::<u32, Part>::new(); 64]));
        assert!(is_read_back(vec![snapshot::Cell { succeeded: one_call, ..Default::default() }]));
        assert!(is_read_back(vec![Example { fields: fields.clone(), ..Example::default() }]));
        assert!(is_read_back(vec![Step { fields: fields.clone(), ..Step::default() }]));
        assert!(is_read_back((snapshot::SpanName::default(), Labels::from(fields))));
        assert!(is_read_back(Name::default()) && is_read_back(Point::default()));
        assert!(is_read_back(Device::default()) && is_read_back(snapshot::Stopped::default()));
        assert!(is_read_back(CapturedCall::default()) && is_read_back(Capture::default()));
        assert!(is_read_back(snapshot::WorkCell::default()) && is_read_back(String::new()));
    }

    #[test]
    fn the_files_of_each_release_are_within_the_limits() {
        for json in [
            include_str!("../../tests/fixtures/version-1.json"),
            include_str!("../../tests/fixtures/version-2.json"),
            include_str!("../../tests/fixtures/version-3.json"),
            include_str!("../../tests/fixtures/version-3-stretch.json"),
        ] {
            let (mut input, meter) = (serde_json::Deserializer::from_str(json), Meter::default());
            let _: Unmetered = serde::Deserialize::deserialize(meter.around(&mut input)).unwrap();
        }
    }

    #[test]
    fn the_calls_of_a_trace_cannot_be_empty_either() {
        assert!(!list_is_read::<CapturedCall>("{}"));
    }
}
