//! The spout and the bolt in a run with checkpoints: where a task starts, and what it commits.

use std::{env, thread};

use eyewall_runtime::{
    Config, Context, Spout,
    kafka::{KafkaBolt, KafkaSpout, Record},
    testing::{self, SpoutHarness},
};
use rdkafka::{
    producer::{BaseProducer, BaseRecord, Producer},
    types::{RDKafkaApiKey, RDKafkaRespErr},
};

use crate::{
    rig::{Properties, Topic, exactly_once, number, numbers},
    support::{DEADLINE, finish, settled, start, wait_until},
};

const LATEST: (&str, &str) = ("auto.offset.reset", "latest");
const REFRESH: (&str, &str) = ("topic.metadata.refresh.interval.ms", "200");

fn context(topic: &Topic) -> Context {
    testing::context(&topic.address.name, Config::new().set("topology.guarantee", "exactly-once"))
}

/// A spout's only task, whose checkpoints the test takes. Dropping it is a crash.
struct Task(SpoutHarness<KafkaSpout>);

impl Task {
    fn open(topic: &Topic, properties: Properties, states: &[&[u8]]) -> Self {
        let mut spout = topic.address.spout(properties, &context(topic)).unwrap();
        for state in states {
            spout.restore(state).unwrap();
        }
        Self(SpoutHarness::new(spout))
    }

    fn next(&mut self) -> Option<u64> {
        self.0.call(Spout::next).unwrap();
        self.0.emitted().first().map(number)
    }

    /// Returns the next `count` numbers, in ascending order.
    #[track_caller]
    fn take(&mut self, count: usize) -> Vec<u64> {
        let mut numbers = Vec::new();
        wait_until(&format!("{count} records are emitted"), || {
            numbers.extend(self.next());
            numbers.len() == count
        });
        numbers.sort_unstable();
        numbers
    }

    /// Calls `next`, which must emit nothing, until the condition holds.
    #[track_caller]
    fn idle_until(&mut self, what: &str, holds: impl Fn() -> bool) {
        wait_until(what, || {
            assert_eq!(self.next(), None);
            holds()
        });
    }

    fn checkpoint(&mut self, checkpoint: u64) -> Vec<u8> {
        self.0.spout().prepare_checkpoint(checkpoint).unwrap();
        self.0.spout().save().unwrap().unwrap()
    }

    /// Returns the error that the task fails with before it emits anything.
    #[track_caller]
    fn error(mut self) -> String {
        let mut error = None;
        wait_until("the task fails", || {
            error = self.0.call(Spout::next).err();
            assert_eq!(self.0.emitted(), []);
            error.is_some()
        });
        error.unwrap().to_string()
    }
}

#[test]
fn a_task_reads_on_from_its_checkpoint_and_commits_only_complete_ones() {
    let topic = Topic::new(1);
    topic.write(0..10);
    let mut task = Task::open(&topic, &[], &[]);
    assert_eq!(task.take(3), [0, 1, 2]);
    let first = task.checkpoint(1);
    assert_eq!(task.take(2), [3, 4]);
    task.checkpoint(2);
    task.take(1);
    task.0.spout().commit_checkpoint(2).unwrap();
    task.checkpoint(3);
    task.0.spout().close().unwrap();
    assert_eq!(topic.committed(), [5]);

    // The group is ahead of this checkpoint.
    let mut task = Task::open(&topic, &[], &[&first]);
    assert_eq!(task.checkpoint(2), first);
    assert_eq!(task.take(7), Vec::from_iter(3..10));
    task.0.spout().close().unwrap();

    // With no checkpoint, the group's offset comes before `auto.offset.reset`.
    assert_eq!(Task::open(&topic, &[LATEST], &[]).take(1), [3]);
}

#[test]
fn a_start_at_the_latest_offsets_outlasts_a_crash_before_any_checkpoint() {
    let topic = Topic::new(2);
    topic.write(0..4);
    let mut task = Task::open(&topic, &[LATEST], &[]);
    let before_the_look_up = task.checkpoint(1);
    task.idle_until("the start is fixed", || topic.committed() == [2, 2]);
    topic.write(4..6);
    assert_eq!(task.take(2), [4, 5]);
    drop(task);

    topic.write(6..8);
    assert_eq!(Task::open(&topic, &[LATEST], &[]).take(4), [4, 5, 6, 7]);
    assert_eq!(Task::open(&topic, &[LATEST], &[&before_the_look_up]).take(4), [4, 5, 6, 7]);
}

#[test]
fn nothing_is_read_until_the_group_has_taken_the_start() {
    let topic = Topic::on_mock(1);
    topic.write(0..2);
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    topic.mock().request_errors(RDKafkaApiKey::OffsetCommit, &[refusal; 100]);
    let mut task = Task::open(&topic, &[], &[]);
    task.idle_until("that is logged", || !topic.logged("cannot find where to read").is_empty());
    topic.mock().clear_request_errors(RDKafkaApiKey::OffsetCommit);
    assert_eq!(task.take(2), [0, 1]);
}

#[test]
fn partitions_that_appear_while_it_runs_are_read_from_their_start() {
    let topic = Topic::missing(env::var("KAFKA_BOOTSTRAP").ok(), 2);
    let mut task = Task::open(&topic, &[LATEST, REFRESH], &[]);
    task.idle_until("the topic is missed", || !topic.logged("cannot read").is_empty());
    let topic = topic.create();
    topic.write(0..4);
    assert_eq!(task.take(4), [0, 1, 2, 3]);
}

#[test]
fn a_partition_that_was_added_while_it_was_down_is_read_from_its_start() {
    let narrow = Topic::on_mock(1);
    narrow.write(0..2);
    let mut task = Task::open(&narrow, &[], &[]);
    let before_the_look_up = task.checkpoint(1);
    task.take(2);
    let state = task.checkpoint(2);

    // The mock cannot add a partition, so another one stands for the same cluster later on.
    let widened = || {
        let mut wide = Topic::missing(None, 2);
        wide.address.name.clone_from(&narrow.address.name);
        let wide = wide.create();
        wide.write(0..6);
        wide
    };
    assert_eq!(Task::open(&widened(), &[LATEST], &[&state]).take(4), [1, 3, 4, 5]);

    // If one of two old tasks had not looked, the partition may have been there all along.
    let wide = widened();
    let mut task = Task::open(&wide, &[LATEST], &[&before_the_look_up, &state]);
    assert_eq!(task.take(1), [4]);
    task.idle_until("the start is fixed", || wide.committed() == [2, 3]);
}

#[test]
fn an_offset_that_retention_has_removed_is_an_error_that_names_its_partition() {
    let topic = Topic::on_mock(2);
    topic.write(0..4);
    let mut task = Task::open(&topic, &[], &[]);
    task.take(4);
    let state = task.checkpoint(1);
    task.0.spout().commit_checkpoint(1).unwrap();
    task.0.spout().close().unwrap();

    // The mock keeps 5 MiB of each partition.
    let producer: BaseProducer = topic.client().create().unwrap();
    let large = vec![b'0'; 900_000];
    for _ in 0..8 {
        let record = BaseRecord::<(), _>::to(&topic.address.name).partition(1).payload(&large);
        producer.send(record).unwrap();
    }
    producer.flush(DEADLINE).unwrap();

    let expected = format!("{} [1] from offset 2, but the broker has only", topic.address.name);
    for states in [&[&state[..]][..], &[]] {
        let error = Task::open(&topic, &[("auto.offset.reset", "earliest")], states).error();
        assert!(error.contains(&expected), "{error}");
    }

    // Recoveries do not get past it either.
    let state = tempfile::tempdir().unwrap();
    let config = exactly_once(state.path()).set("topology.worker.max.restarts", 1);
    let error = finish(copy(&topic, &topic, config)).unwrap_err().to_string();
    assert!(error.contains(&expected), "{error}");
}

#[test]
fn a_pattern_foreign_state_and_a_start_that_nothing_fixes_are_refused() {
    let topic = Topic::new(1);
    let properties = [("bootstrap.servers", &*topic.address.brokers), ("group.id", "g")];
    let error = KafkaSpout::open(properties, ["^orders"], &context(&topic)).unwrap_err();
    assert!(error.to_string().contains("\"^orders\" cannot be read exactly once"), "{error}");

    let mut task = Task::open(&topic, &[("auto.offset.reset", "error")], &[]);
    let error = task.0.spout().restore(&7_u64.to_le_bytes()).unwrap_err().to_string();
    assert!(error.contains("not a Kafka spout's offsets"), "{error}");
    let error = task.error();
    assert!(error.contains(&format!("no offset in {} [0]", topic.address.name)), "{error}");
}

#[test]
fn a_task_outlasts_its_broker_and_can_save_meanwhile() {
    let topic = Topic::on_mock(1);
    topic.write(0..2);
    let mut task = Task::open(&topic, &[("reconnect.backoff.max.ms", "200")], &[]);
    task.take(2);
    let state = task.checkpoint(1);
    topic.mock().broker_down(1).unwrap();
    task.idle_until("that is logged", || !topic.logged("WARN").is_empty());
    assert_eq!(task.checkpoint(2), state);
    task.0.spout().commit_checkpoint(2).unwrap();

    topic.mock().broker_up(1).unwrap();
    topic.write(2..3);
    assert_eq!(task.take(1), [2]);
    topic.wait_for_commit(&[2]);
}

fn copy(from: &Topic, to: &Topic, config: Config) -> eyewall_runtime::Running {
    let (from, to) = (from.address.clone(), to.address.clone());
    start(config.set("topology.state.checkpoint.interval.ms", 3_600_000), |topology| {
        let records = topology.spout("in", move |task| from.spout(&[], task)).stream();
        let open = move |task: &Context| {
            let properties = [("bootstrap.servers", &*to.brokers)];
            KafkaBolt::<Record>::open(properties, &to.name, task, |record, draft| {
                draft.copy(&record);
                Ok(())
            })
        };
        topology.bolt("out", open).shuffle(&records);
    })
}

#[test]
fn a_checkpoint_waits_until_the_broker_has_confirmed_what_the_bolt_wrote() {
    let (from, to, state) = (Topic::new(1), Topic::on_mock(1), tempfile::tempdir().unwrap());
    to.mock().broker_down(1).unwrap();
    let running = copy(&from, &to, exactly_once(state.path()));
    running.control().checkpoint().unwrap();
    from.write(0..5);
    let status = || running.control().status().unwrap();
    wait_until("the bolt has the records", || status().counts("out").executed == 5);

    let completed = || status().checkpoints.unwrap().completed;
    let (before, control) = (completed(), running.control().clone());
    let checkpoint = thread::spawn(move || control.checkpoint());
    assert_eq!((settled(completed), from.committed()), (before, vec![0]));
    to.mock().broker_up(1).unwrap();
    checkpoint.join().unwrap().unwrap();
    // The abort gives the bolt no further chance to write.
    drop(running);
    assert_eq!(numbers(&to.reader(&[]).take(5)), [0, 1, 2, 3, 4]);
}

#[test]
fn a_record_that_is_refused_is_written_after_a_recovery() {
    let (from, to, state) = (Topic::new(1), Topic::on_mock(1), tempfile::tempdir().unwrap());
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_INVALID_RECORD;
    to.mock().request_errors(RDKafkaApiKey::Produce, &[refusal]);
    from.write(0..1);
    let running = copy(&from, &to, exactly_once(state.path()));
    assert_eq!(numbers(&to.reader(&[]).take(1)), [0]);
    running.control().stop().unwrap();
    assert_eq!(finish(running).unwrap().checkpoints.unwrap().recoveries, 1);
    assert_eq!(from.committed(), [1]);
}
