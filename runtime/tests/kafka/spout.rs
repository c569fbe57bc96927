//! One spout task: what it emits, commits, replays and outlasts.

use std::env;

use eyewall_runtime::{
    Failure, Next, Spout,
    kafka::{Draft, KafkaBolt, Record},
    testing::BoltHarness,
};
use rdkafka::{
    message::{Header, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, Producer},
    types::{RDKafkaApiKey, RDKafkaRespErr},
};

use crate::{
    rig::{DEAD, Reader, Topic, numbers},
    support::{DEADLINE, wait_until},
};

/// Waits for the next record, and lends it.
fn next_record(reader: &mut Reader) -> Record<'_> {
    wait_until("a record comes", || reader.0.call(Spout::next).unwrap() == Next::Emitted);
    reader.0.emitted()[0]
}

fn writer<T: eyewall_runtime::Tuple>(
    topic: &Topic,
    fill: fn(T::View<'_>, &mut Draft) -> eyewall_runtime::Result,
) -> BoltHarness<KafkaBolt<T>> {
    let properties = [("bootstrap.servers", &topic.address.brokers)];
    BoltHarness::new(
        KafkaBolt::<T>::open(properties, &topic.address.name, &topic.task(), fill).unwrap(),
    )
}

#[test]
fn every_part_of_a_record_comes_through_and_absent_is_not_empty() {
    type Part = Option<&'static [u8]>;
    const TIME: i64 = 4_000_000_000_000;
    let (topic, copies) = (Topic::new(3), Topic::new(1));
    let mut bolt = writer::<u8>(&topic, |kind, draft| {
        match kind {
            0 => draft.key("k").value([0, 255]).timestamp(TIME),
            1 => draft.header("a", "1").header("é", "").header("a", [255]).value(""),
            _ => draft.key(""),
        }
        .partition(2);
        Ok(())
    });
    (0..3).for_each(|kind| bolt.execute(kind).unwrap());

    let (mut reader, mut copy_reader) = (topic.reader(&[]), copies.reader(&[]));
    let mut copier = writer::<Record>(&copies, |record, draft| {
        draft.copy(&record);
        Ok(())
    });
    let expected: [(Part, Part); 3] =
        [(Some(b"k"), Some(&[0, 255])), (None, Some(b"")), (Some(b""), None)];
    for (offset, parts) in (0..).zip(expected) {
        let record = next_record(&mut reader);
        assert_eq!((record.key, record.value), parts);
        assert_eq!(
            (record.topic, record.partition, record.offset),
            (&*topic.address.name, 2, offset)
        );
        assert_eq!(record.timestamp == Some(TIME), offset == 0);
        let headers: Vec<_> = record.headers.iter().collect();
        if offset == 1 {
            let expected: [(_, &[u8]); 3] = [("a", b"1"), ("é", b""), ("a", &[255])];
            assert_eq!(headers, expected.map(|(name, value)| (name, Some(value))));
            assert_eq!(
                (record.headers.get("a"), record.headers.get("b")),
                (Some(&[255][..]), None)
            );
        } else {
            assert!(headers.is_empty());
        }
        copier.execute(record).unwrap();
        let copy = Record { topic: &copies.address.name, partition: 0, ..record };
        assert_eq!(next_record(&mut copy_reader), copy);
    }
}

#[test]
fn header_whose_name_is_not_utf8_does_not_block_its_partition() {
    let topic = Topic::on_mock(1);
    let bytes = vec![0xff];
    // SAFETY: rdkafka takes only the name's address and length.
    let name = unsafe { str::from_utf8_unchecked(&bytes) };
    let headers = [name, "good"].map(|key| Header { key, value: None::<&str> });
    let headers = headers.into_iter().fold(OwnedHeaders::new(), OwnedHeaders::insert);
    let producer: BaseProducer = topic.client().create().unwrap();
    producer.send(BaseRecord::<(), ()>::to(&topic.address.name).headers(headers)).unwrap();
    producer.flush(DEADLINE).unwrap();

    let mut reader = topic.reader(&[]);
    assert_eq!(next_record(&mut reader).headers.iter().collect::<Vec<_>>(), [("good", None)]);
    topic.wait_for_warning("not UTF-8");
}

#[test]
fn offset_waits_for_every_earlier_record_and_a_successor_resumes_there() {
    let topic = Topic::new(2);
    topic.write(0..20);
    let mut reader = topic.reader(&[]);
    let records = reader.take(20);
    reader.ack(records.iter().rev().filter(|record| record.number != 8));
    topic.wait_for_commit(&[4, 10]);
    reader.close();
    assert_eq!(topic.committed(), [4, 10]);

    // Only the close can make this one's commit.
    let mut reader = topic.reader(&[("auto.commit.interval.ms", "3600000")]);
    let records = reader.take(6);
    assert_eq!(numbers(&records), [8, 10, 12, 14, 16, 18]);
    reader.ack(&records);
    reader.close();
    assert_eq!(topic.committed(), [10, 10]);
}

#[test]
fn without_dead_letters_a_record_is_replayed_until_it_is_acked() {
    let topic = Topic::new(1);
    topic.write(0..1);
    let mut reader = topic.reader(&[]);
    for _ in 0..30 {
        let record = reader.take(1)[0];
        assert_eq!((record.number, record.is_letter), (0, false));
        reader.0.fail(record.id, Failure::TimedOut).unwrap();
    }
    assert_eq!(topic.logged("replaying the record").len(), 1);
    let record = reader.take(1);
    reader.ack(&record);
    topic.wait_for_commit(&[1]);
}

#[test]
fn record_that_is_given_up_is_committed_once_its_dead_letter_is_acked() {
    let topic = Topic::new(1);
    topic.write(0..3);
    let spout = topic.address.spout(&[], &topic.task()).unwrap();
    let mut reader = Reader::new(spout.dead_letters(DEAD, 3));
    let records = reader.take(3);
    reader.ack([&records[0], &records[2]]);

    let mut poison = records[1];
    for failures in 1..20 {
        reader.0.fail(poison.id, Failure::Failed).unwrap();
        poison = reader.emitted().unwrap_or_else(|| reader.take(1)[0]);
        assert_eq!((poison.number, poison.is_letter), (1, failures >= 3));
    }
    topic.wait_for_warning("[0] at 1 after 3 attempts; the last time a bolt failed it");
    topic.wait_for_commit(&[1]);
    reader.ack([&poison]);
    topic.wait_for_commit(&[3]);
}

#[test]
fn broker_that_is_down_at_the_start_or_later_is_logged_and_outlasted() {
    let topic = Topic::on_mock(1);
    topic.write(0..5);
    topic.mock().broker_down(1).unwrap();
    let mut reader = topic.reader(&[("reconnect.backoff.max.ms", "200")]);
    topic.wait_for_warning("Connection refused");
    assert!(reader.poll().is_empty());
    topic.mock().broker_up(1).unwrap();
    let records = reader.take(5);

    topic.mock().broker_down(1).unwrap();
    reader.ack(&records);
    topic.mock().broker_up(1).unwrap();
    topic.write(5..10);
    wait_until("all is committed", || {
        let records = reader.poll();
        reader.ack(&records);
        topic.committed() == [10]
    });
}

#[test]
fn missing_topic_is_logged_and_read_once_it_is_there() {
    let topic = Topic::missing(env::var("KAFKA_BOOTSTRAP").ok(), 1);
    let mut reader = topic.reader(&[("topic.metadata.refresh.interval.ms", "500")]);
    topic.wait_for_warning("Unknown topic");
    assert!(reader.poll().is_empty());
    let topic = topic.create();
    topic.write(0..3);
    assert_eq!(numbers(&reader.take(3)), [0, 1, 2]);
}

#[test]
fn refused_commit_is_logged_and_made_again() {
    let topic = Topic::on_mock(1);
    topic.write(0..3);
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_INVALID_COMMIT_OFFSET_SIZE;
    topic.mock().request_errors(RDKafkaApiKey::OffsetCommit, &[refusal; 3]);
    let mut reader = topic.reader(&[]);
    let records = reader.take(3);
    reader.ack(&records);
    topic.wait_for_warning("commit error");
    topic.wait_for_commit(&[3]);
}

#[test]
fn consumer_that_is_fenced_fails_its_task_and_does_not_stall() {
    let topic = Topic::on_mock(1);
    let fenced = RDKafkaRespErr::RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID;
    topic.mock().request_errors(RDKafkaApiKey::JoinGroup, &[fenced]);
    let error = failure_of(topic.reader(&[("group.instance.id", "twin")]));
    assert!(error.contains("cannot go on") && error.contains("fenced"), "{error}");
}

/// Waits until the spout's task fails, and returns the error.
fn failure_of(mut reader: Reader) -> String {
    let mut error = None;
    wait_until("the task fails", || {
        error = reader.0.call(Spout::next).err();
        error.is_some()
    });
    error.unwrap().to_string()
}

#[test]
fn missing_offset_fails_the_task_if_it_may_not_be_reset() {
    let topic = Topic::on_mock(1);
    topic.write(0..3);
    let error = failure_of(topic.reader(&[("auto.offset.reset", "error")]));
    assert!(error.contains("cannot go on") && error.contains("AutoOffsetReset"), "{error}");
}

#[test]
fn batch_that_the_broker_can_never_serve_fails_the_task() {
    let topic = Topic::on_mock(1);
    topic.write(0..3);
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE;
    topic.mock().request_errors(RDKafkaApiKey::Fetch, &[refusal; 100]);
    let error = failure_of(topic.reader(&[]));
    assert!(error.contains("cannot go on") && error.contains("compression"), "{error}");
}

#[test]
fn every_standard_codec_is_read() {
    const CODECS: [&str; 4] = ["gzip", "snappy", "lz4", "zstd"];
    let topic = Topic::on_mock(1);
    // librdkafka sends a batch uncompressed unless compressing makes it smaller.
    let value = |codec: &str| codec.repeat(1000);
    for codec in CODECS {
        let producer: BaseProducer =
            topic.client().set("compression.type", codec).create().unwrap();
        producer.send(BaseRecord::<(), _>::to(&topic.address.name).payload(&value(codec))).unwrap();
        producer.flush(DEADLINE).unwrap();
    }
    let mut reader = topic.reader(&[]);
    for codec in CODECS {
        assert_eq!(next_record(&mut reader).value, Some(value(codec).as_bytes()));
    }
}

#[test]
fn full_prefetch_queue_does_not_idle_the_spout() {
    // Each fetch brings one record and fills the queue. With a pause of a second after each, as is
    // librdkafka's default, these would take several times the deadline of `take`.
    const RECORDS: u64 = 300;
    let topic = Topic::on_mock(1);
    let producer: BaseProducer = topic.client().set("batch.num.messages", "1").create().unwrap();
    for number in 0..RECORDS {
        let value = number.to_string();
        producer.send(BaseRecord::<(), _>::to(&topic.address.name).payload(&value)).unwrap();
    }
    producer.flush(DEADLINE).unwrap();
    let mut reader =
        topic.reader(&[("queued.min.messages", "1"), ("fetch.message.max.bytes", "1")]);
    assert_eq!(numbers(&reader.take(RECORDS as usize)), Vec::from_iter(0..RECORDS));
}
