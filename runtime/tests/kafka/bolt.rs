//! The bolt: what it acks, fails and waits for.

use std::time::Duration;

use eyewall_runtime::{
    Bolt, Config, Drain, Flush, Running, kafka::KafkaBolt, testing::BoltHarness,
};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::{
    rig::{Properties, Topic, numbers},
    support::{Log, Numbers, finish, settled, smallest_buffers, start, wait_until},
};

const PROMPT: (&str, &str) = ("reconnect.backoff.max.ms", "200");
const REFUSAL: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_INVALID_RECORD;

fn harness(topic: &Topic, properties: Properties) -> BoltHarness<KafkaBolt<u64>> {
    BoltHarness::new(topic.address.bolt(properties, &topic.task()).unwrap())
}

fn flush<T: eyewall_runtime::Tuple>(bolt: &mut BoltHarness<KafkaBolt<T>>) {
    wait_until("the flush is done", || {
        bolt.call(|bolt, out| bolt.flush(Drain::Stop, out)).unwrap() == Flush::Done
    });
}

fn write(
    topic: &Topic,
    config: Config,
    source: Numbers,
    properties: Properties<'static>,
) -> Running {
    let address = topic.address.clone();
    start(config, |topology| {
        let source = topology.spout("numbers", source.open()).stream();
        topology
            .bolt(&topic.address.name, move |task| address.bolt(properties, task))
            .shuffle(&source);
    })
}

fn assert_holds(topic: &Topic, count: u64) {
    assert!(numbers(&topic.reader(&[]).take(count as usize)).into_iter().eq(0..count));
}

#[test]
fn tuple_is_acked_when_the_broker_has_confirmed_it_and_no_sooner() {
    let topic = Topic::on_mock(1);
    topic.mock().broker_down(1).unwrap();
    let mut bolt = harness(&topic, &[PROMPT]);
    (0..3).for_each(|number| bolt.execute(number).unwrap());
    topic.wait_for_warning("Connection refused");
    assert_eq!(bolt.call(|bolt, out| bolt.flush(Drain::Stop, out)).unwrap(), Flush::Pending);
    assert_eq!((bolt.acked(), bolt.failed()), (vec![], vec![]));

    topic.mock().broker_up(1).unwrap();
    flush(&mut bolt);
    assert_eq!((bolt.acked(), bolt.failed()), (vec![0, 1, 2], vec![]));
}

#[test]
fn record_that_the_broker_refuses_fails_its_tuple_alone() {
    let topic = Topic::on_mock(1);
    let passing = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS;
    topic.mock().request_errors(RDKafkaApiKey::Produce, &[REFUSAL, passing]);
    let mut bolt = harness(&topic, &[]);
    for number in 0..2 {
        bolt.execute(number).unwrap();
        flush(&mut bolt);
    }
    assert_eq!((bolt.acked(), bolt.failed()), (vec![1], vec![0]));
    topic.wait_for_warning("was not written");
}

#[test]
fn record_that_outlasts_a_delivery_timeout_fails_its_tuple() {
    let topic = Topic::on_mock(1);
    topic.mock().broker_down(1).unwrap();
    let mut bolt = harness(&topic, &[("delivery.timeout.ms", "100")]);
    bolt.execute(0).unwrap();
    flush(&mut bolt);
    assert_eq!(bolt.failed(), [0]);
}

#[test]
fn record_that_is_too_large_for_the_broker_or_the_queue_fails_its_tuple() {
    let topic = Topic::new(1);
    for limit in [("message.max.bytes", "1000"), ("queue.buffering.max.kbytes", "1")] {
        let properties = [("bootstrap.servers", &*topic.address.brokers), limit];
        let bolt =
            KafkaBolt::<usize>::open(properties, &topic.address.name, &topic.task(), |n, d| {
                d.value(vec![0; n]);
                Ok(())
            });
        let mut bolt = BoltHarness::new(bolt.unwrap());
        [10, 5000, 10].into_iter().for_each(|size| bolt.execute(size).unwrap());
        flush(&mut bolt);
        assert_eq!((bolt.acked(), bolt.failed()), (vec![0, 2], vec![1]));
        assert!(!bolt.is_paused());
    }
}

#[test]
fn refused_record_of_an_untracked_tuple_fails_the_run() {
    let topic = Topic::on_mock(1);
    topic.mock().request_errors(RDKafkaApiKey::Produce, &[REFUSAL]);
    let error = finish(write(&topic, Config::new(), Numbers::new(0..1), &[])).unwrap_err();
    assert!(error.to_string().contains("its tuple is untracked"), "{error}");
}

#[test]
fn drain_waits_for_the_records_of_untracked_tuples() {
    let topic = Topic::new(2);
    finish(write(&topic, Config::new(), Numbers::new(0..1000), &[("linger.ms", "1000")])).unwrap();
    assert_holds(&topic, 1000);
}

#[test]
fn full_queue_holds_the_topology_back_and_loses_nothing() {
    let topic = Topic::on_mock(1);
    topic.mock().broker_down(1).unwrap();
    let properties = &[PROMPT, ("queue.buffering.max.messages", "100")];
    let running = write(&topic, smallest_buffers(Config::new()), Numbers::new(0..3000), properties);
    let executed = || running.control().status().unwrap().counts(&topic.address.name).executed;
    wait_until("the queue is full", || executed() > 100);
    assert_eq!(settled(executed), 101);

    topic.mock().broker_up(1).unwrap();
    finish(running).unwrap();
    assert_holds(&topic, 3000);
}

#[test]
fn outage_longer_than_the_message_timeout_is_logged_and_causes_no_replay() {
    let (topic, outcomes) = (Topic::on_mock(1), Log::default());
    topic.mock().broker_down(1).unwrap();
    let config = Config::new().set("topology.message.timeout.secs", 2.5);
    let running = write(&topic, config, Numbers::new(0..100).tracked(&outcomes), &[PROMPT]);
    topic.wait_for_warning("are waiting: no broker answers");

    topic.mock().broker_up(1).unwrap();
    finish(running).unwrap();
    assert_eq!(
        outcomes.sorted_by(|outcome| outcome.0),
        Vec::from_iter((0..100).map(|n| (n, None)))
    );
}

#[test]
fn missing_topic_is_logged_and_written_once_it_is_there() {
    let topic = Topic::missing(std::env::var("KAFKA_BOOTSTRAP").ok(), 1);
    let properties = &[("allow.auto.create.topics", "false")];
    let running = write(&topic, Config::new(), Numbers::new(0..10), properties);
    topic.wait_for_warning("Unknown topic");
    let topic = topic.create();
    finish(running).unwrap();
    assert_holds(&topic, 10);
}

#[test]
fn retry_does_not_reorder_records() {
    let topic = Topic::on_mock(1);
    let mut bolt = harness(&topic, &[("batch.num.messages", "1")]);
    bolt.execute(0).unwrap();
    flush(&mut bolt);

    // The first request fails while the second is on its way. A broker then refuses the second for
    // its sequence number. The mock does not check those numbers, so it is told to refuse.
    topic.mock().broker_round_trip_time(1, Duration::from_millis(100)).unwrap();
    let answers = [
        RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
        RDKafkaRespErr::RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER,
    ];
    topic.mock().request_errors(RDKafkaApiKey::Produce, &answers);
    bolt.execute(1).unwrap();
    bolt.execute(2).unwrap();
    flush(&mut bolt);
    let written: Vec<_> = topic.reader(&[]).take(3).iter().map(|record| record.number).collect();
    assert_eq!(written, [0, 1, 2]);
}
