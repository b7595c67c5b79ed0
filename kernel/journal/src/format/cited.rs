//! One item of `sourceEventSeqs`: a seq, or a range that DSH has written as a pair.

use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Both ends are included.
pub(crate) struct Cited {
    pub(crate) first: u64,
    pub(crate) last: u64,
}

impl From<u64> for Cited {
    fn from(seq: u64) -> Self {
        Self { first: seq, last: seq }
    }
}

impl Serialize for Cited {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.first == self.last {
            self.first.serialize(serializer)
        } else {
            [self.first, self.last].serialize(serializer)
        }
    }
}

/// An untagged enum would buffer each item, and a reply of DSH's cites thousands.
impl<'de> Deserialize<'de> for Cited {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SeqOrPair)
    }
}

struct SeqOrPair;

impl<'de> Visitor<'de> for SeqOrPair {
    type Value = Cited;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a seq, or a pair of them")
    }

    fn visit_u64<E>(self, seq: u64) -> Result<Cited, E> {
        Ok(seq.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, pair: A) -> Result<Cited, A::Error> {
        let (first, last) = Deserialize::deserialize(SeqAccessDeserializer::new(pair))?;
        if first > last {
            return Err(Error::custom("a range of seqs ends before it starts"));
        }
        Ok(Cited { first, last })
    }
}
