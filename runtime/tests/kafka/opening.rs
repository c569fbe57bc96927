//! What is refused when a task is opened.

use eyewall_runtime::{
    Tuple,
    kafka::{Headers, KafkaSpout, OpenError},
};

use crate::rig::{Address, Topic};

#[test]
fn properties_that_would_break_a_guarantee_are_refused() {
    let topic = Topic::on_mock(1);
    for property in [("enable.auto.offset.store", "t"), ("enable.auto.commit", "0")] {
        let error = topic.address.spout(&[property], &topic.task()).unwrap_err();
        assert!(matches!(error, OpenError::Forbidden { .. }), "{error}");
    }
    for property in [("acks", "0"), ("delivery.report.only.error", "true")] {
        let error = topic.address.bolt(&[property], &topic.task()).unwrap_err();
        assert!(matches!(error, OpenError::Forbidden { .. }), "{error}");
    }
}

#[test]
fn missing_or_unknown_property_is_named_but_its_value_is_not() {
    let topic = Topic::on_mock(1);
    for property in ["bootstrap.servers", "group.id"] {
        let error = topic.address.spout(&[(property, " ")], &topic.task()).unwrap_err();
        assert_eq!(error, OpenError::Missing { property });
    }
    let error = topic.address.bolt(&[("sasl.pasword", "secret")], &topic.task()).unwrap_err();
    let error = error.to_string();
    assert!(error.contains("sasl.pasword") && !error.contains("secret"), "{error}");
}

#[test]
fn topic_that_could_never_exist_is_refused() {
    let topic = Topic::on_mock(1);
    for name in ["", "two words", "nul\0", &"x".repeat(250)] {
        let address = Address { name: name.into(), ..topic.address.clone() };
        let refusal = OpenError::Topic { topic: name.into() };
        assert_eq!(address.spout(&[("group.id", "g")], &topic.task()).unwrap_err(), refusal);
        assert_eq!(address.bolt(&[], &topic.task()).unwrap_err(), refusal);
    }
    let properties = [("bootstrap.servers", &*topic.address.brokers), ("group.id", "g")];
    for topics in [&[][..], &["^nul\0"], &["^unclosed("]] {
        assert!(KafkaSpout::open(properties, topics, &topic.task()).is_err(), "{topics:?}");
    }
}

#[test]
fn malformed_headers_are_an_error() {
    for bytes in [&[1][..], &[9, 0, 0, 0, 1], &[1, 0, 0, 0, 1]] {
        assert!(Headers::read(bytes).is_err());
    }
}

#[test]
fn properties_that_would_stop_commits_or_sends_are_refused_by_name() {
    let topic = Topic::on_mock(1);
    let error =
        topic.address.spout(&[("auto.commit.interval.ms", "0")], &topic.task()).unwrap_err();
    assert!(
        matches!(error, OpenError::Forbidden { property: "auto.commit.interval.ms", .. }),
        "{error}"
    );
    let error = topic.address.bolt(&[("transactional.id", "t")], &topic.task()).unwrap_err();
    assert!(matches!(error, OpenError::Forbidden { property: "transactional.id", .. }), "{error}");
}

#[test]
fn properties_that_rule_out_idempotence_still_open_a_bolt() {
    let topic = Topic::on_mock(1);
    for property in [
        ("acks", "1"),
        ("retries", "0"),
        ("max.in.flight", "6"),
        ("max.in.flight.requests.per.connection", "1000000"),
        ("queuing.strategy", "lifo"),
        ("queue.buffering.backpressure.threshold", "2"),
    ] {
        let opened = topic.address.bolt(&[property], &topic.task());
        assert!(opened.is_ok(), "{property:?}: {opened:?}");
    }
}
