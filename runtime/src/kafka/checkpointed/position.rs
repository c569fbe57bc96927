//! How far a task has read, and the form in which a checkpoint holds that.

use std::collections::{BTreeMap, BTreeSet};

use eyewall_runtime::Result;
use rdkafka::{Offset, TopicPartitionList, error::KafkaResult};

/// The version of the saved format, which `docs/between-topologies.md` describes.
const VERSION: u32 = 1;

/// The offset of the next record to emit, by topic and partition.
pub(super) type Offsets = BTreeMap<(String, i32), i64>;

/// Takes the partitions of a list that have an offset. Fails if one of them has an error.
pub(super) fn from_list(list: &TopicPartitionList) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for element in list.elements() {
        element.error()?;
        if let Offset::Offset(offset @ 0..) = element.offset() {
            offsets.insert((element.topic().to_owned(), element.partition()), offset);
        }
    }
    Ok(offsets)
}

pub(super) fn to_list(offsets: &Offsets) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), &offset) in offsets {
        list.add_partition(topic, *partition).set_offset(Offset::Offset(offset))?;
    }
    Ok(list)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    /// The topics that have been looked up. A partition that turns up in one of them later was added
    /// since, so all its records are to be read.
    pub(super) looked_up: BTreeSet<String>,
    pub(super) offsets: Offsets,
}

impl Position {
    pub(super) fn add(&mut self, other: Self) {
        self.looked_up.extend(other.looked_up);
        self.offsets.extend(other.offsets);
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        Ok(rmp_serde::to_vec(&(VERSION, &self.looked_up, &self.offsets))?)
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        match rmp_serde::from_slice::<(u32, _, Offsets)>(bytes) {
            // librdkafka would take a negative offset for the start or the end of the partition.
            Ok((VERSION, looked_up, offsets)) if offsets.values().all(|&offset| offset >= 0) => {
                Ok(Self { looked_up, offsets })
            }
            _ => Err(format!("it is not a Kafka spout's offsets in format {VERSION}").into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = b"\x93\x01\x91\xa2ab\x81\x92\xa2ab\x03\x7f";

    #[test]
    fn format_1_is_read_and_written() {
        let position = Position::decode(SAMPLE).unwrap();
        assert_eq!(Vec::from_iter(&position.looked_up), ["ab"]);
        assert_eq!(position.offsets, Offsets::from([(("ab".to_owned(), 3), 127)]));
        assert_eq!(position.encode().unwrap(), SAMPLE);
    }

    #[test]
    fn a_part_another_version_and_a_negative_offset_are_refused() {
        for length in 0..SAMPLE.len() {
            assert!(Position::decode(&SAMPLE[..length]).is_err());
        }
        for (index, byte) in [(1, 2), (SAMPLE.len() - 1, 0xff)] {
            let mut changed = SAMPLE.to_vec();
            changed[index] = byte;
            assert!(Position::decode(&changed).is_err());
        }
    }
}
