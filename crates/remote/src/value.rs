//! A message in JSON or msgpack. Reading one takes little more memory than its bytes did.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MAX_DEPTH: usize = 16;
/// One byte on the wire can stand for an item of 32 bytes here.
const MAX_ITEMS: usize = 100_000;

/// How a message is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Msgpack,
}

#[derive(Clone, Debug, PartialEq, Serialize, derive_more::From)]
#[serde(untagged)]
pub enum Value {
    Nil,
    Bool(bool),
    Integer(i64),
    Float(f64),
    #[from(&str)]
    Text(String),
    Bytes(#[serde(serialize_with = "as_bytes")] Vec<u8>),
    List(Vec<Value>),
    Map(#[serde(serialize_with = "as_map")] Vec<(Value, Value)>),
}

impl Value {
    pub fn decode(bytes: &[u8], format: Format) -> Result<Self, String> {
        let reader = Reader { depth: 0, items: &Cell::new(0) };
        match format {
            Format::Json => {
                let mut json = serde_json::Deserializer::from_slice(bytes);
                (reader.deserialize(&mut json).and_then(|value| json.end().map(|()| value)))
                    .map_err(|error| format!("it cannot be read as JSON: {error}"))
            }
            Format::Msgpack => (reader
                .deserialize(&mut rmp_serde::Deserializer::from_read_ref(bytes)))
            .map_err(|error| format!("it cannot be read as msgpack: {error}")),
        }
    }

    pub fn encode(&self, format: Format) -> Vec<u8> {
        match format {
            Format::Json => serde_json::to_vec(self).expect("our JSON has text for keys"),
            Format::Msgpack => rmp_serde::to_vec(self).expect("a value is plain data"),
        }
    }

    pub fn from_json(json: serde_json::Value) -> Self {
        Reader { depth: 0, items: &Cell::new(0) }.deserialize(json).expect("our JSON is small")
    }

    pub fn map<'k>(entries: impl IntoIterator<Item = (&'k str, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// Adds an entry, if this is a map.
    pub fn with(mut self, key: &str, value: Self) -> Self {
        if let Self::Map(entries) = &mut self {
            entries.push((key.into(), value));
        }
        self
    }

    /// A map's entry, whether its key is text or bytes. Python's `None` counts as absent.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        let found = entries.iter().rfind(|(own, _)| own.text() == Some(key));
        found.map(|(_, value)| value).filter(|value| **value != Self::Nil)
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub fn count(&self) -> Option<usize> {
        if let Self::Integer(integer) = *self { integer.try_into().ok() } else { None }
    }
}

fn as_bytes<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
    out.serialize_bytes(bytes)
}

fn as_map<S: Serializer>(entries: &[(Value, Value)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(entries.iter().map(|(key, value)| (key, value)))
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    depth: usize,
    items: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        self.items.set(self.items.get() + 1);
        if self.depth > MAX_DEPTH {
            Err(de::Error::custom(format!("it is nested over {MAX_DEPTH} deep")))
        } else if self.items.get() > MAX_ITEMS {
            Err(de::Error::custom(format!(
                "it has over {MAX_ITEMS} items; send NumPy arrays, not lists"
            )))
        } else {
            input.deserialize_any(Self { depth: self.depth + 1, ..self })
        }
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Nil)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Integer(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.try_into().map_or(Value::Float(value as f64), Value::Integer))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Float(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Value, E> {
        Ok(Value::Bytes(bytes.into()))
    }

    /// One of msgpack's extensions, such as a timestamp.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        IgnoredAny::deserialize(input).map(|_| Value::Nil)
    }

    // Neither reserves room, since the length is only the sender's claim.
    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| input.next_element_seed(self).transpose());
        items.collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let entries = std::iter::from_fn(|| input.next_entry_seed(self, self).transpose());
        entries.collect::<Result<_, _>>().map(Value::Map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_is_limited_in_both_formats() {
        for (depth, is_read) in [(MAX_DEPTH, true), (MAX_DEPTH + 1, false), (1 << 20, false)] {
            let json = format!("{}0{}", "[".repeat(depth), "]".repeat(depth));
            assert_eq!(Value::decode(json.as_bytes(), Format::Json).is_ok(), is_read);
            let msgpack = [vec![0x91; depth], vec![0]].concat();
            assert_eq!(Value::decode(&msgpack, Format::Msgpack).is_ok(), is_read);
        }
    }

    #[test]
    fn a_claimed_length_is_not_believed() {
        // A list, a map, bytes and text of four billion items.
        for marker in [0xdd, 0xdf, 0xc6, 0xdb] {
            assert!(Value::decode(&[marker, 0xff, 0xff, 0xff, 0xff, 0], Format::Msgpack).is_err());
        }
        let nils = [&[0xdd, 0, 0x10, 0, 0], &vec![0xc0; 1 << 20][..]].concat();
        assert!(Value::decode(&nils, Format::Msgpack).unwrap_err().contains("100000 items"));
    }

    #[test]
    fn an_extension_is_skipped() {
        let value = Value::decode(&[0x92, 0xd6, 0xff, 0, 0, 0, 1, 7], Format::Msgpack);
        assert_eq!(value, Ok(Value::List(vec![Value::Nil, Value::Integer(7)])));
    }
}
