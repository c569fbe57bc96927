//! Spout tasks in their consumer group.

use std::{collections::BTreeSet, thread, time::Duration};

use eyewall_runtime::{Config, Failure, Running, kafka::Record};

use crate::{
    rig::{DEAD, Properties, Reader, Topic, number, numbers},
    support::{Call, Gate, Log, bolt, smallest_buffers, start, wait_until},
};

/// A poll that comes later than this gets a member expelled. No usual broker allows less.
const STRICT: Properties = &[("max.poll.interval.ms", "6000")];
const LONGER_THAN_THAT: Duration = Duration::from_secs(8);

/// A record's number, and the spout task that emitted it.
type Arrivals = Log<(u64, u32)>;

fn read(topic: &Topic, tasks: usize, gate: &Gate) -> (Running, Arrivals) {
    let (address, gate, arrivals) = (topic.address.clone(), gate.clone(), Arrivals::default());
    let log = arrivals.clone();
    let running = start(smallest_buffers(Config::new()), |topology| {
        let spout = topology.spout(&topic.address.name, move |task| address.spout(STRICT, task));
        let sink = topology.bolt("sink", move |_| {
            let (gate, log) = (gate.clone(), log.clone());
            bolt::<Record, ()>(move |call, out| {
                if let Call::Execute(record) = call {
                    gate.pass();
                    log.push((number(&record), out.source().unwrap().task));
                }
                Ok(())
            })
        });
        sink.shuffle(&spout.executors(tasks).stream());
    });
    (running, arrivals)
}

fn open_gate() -> Gate {
    let gate = Gate::default();
    gate.open();
    gate
}

/// Each number came once, from a member that was given its partitions once.
fn assert_undisturbed(topic: &Topic, running: Running, arrivals: &Arrivals, count: u64) {
    arrivals.wait_for(count as usize);
    assert_eq!(topic.logged("gives up"), [""; 0]);
    assert_eq!(topic.logged("was assigned").len(), 1);
    running.stop().unwrap();
    assert!(arrivals.sorted().iter().map(|arrival| arrival.0).eq(0..count));
    assert_eq!(topic.committed().iter().sum::<i64>(), count as i64);
}

#[test]
fn tasks_share_the_partitions() {
    let topic = Topic::new(4);
    let (running, arrivals) = read(&topic, 2, &open_gate());
    // One task may have had all four at first.
    let mut written = 0;
    wait_until("each task has two partitions", || {
        topic.write(written..written + 4);
        let latest = || arrivals.all().into_iter().filter(|arrival| arrival.0 >= written);
        wait_until("they arrive", || latest().map(|a| a.0).collect::<BTreeSet<_>>().len() == 4);
        let mut tasks: Vec<_> = latest().map(|arrival| arrival.1).collect();
        tasks.sort_unstable();
        written += 4;
        tasks == [1, 1, 2, 2]
    });
    // Not left to the stop: the first task to leave starts a rebalance, which may refuse the other's.
    topic.wait_for_commit(&[written as i64 / 4; 4]);
    running.stop().unwrap();
}

#[test]
fn spout_stays_in_its_group_while_the_topology_is_backed_up() {
    let (topic, gate) = (Topic::new(4), Gate::default());
    topic.write(0..1600);
    let (running, arrivals) = read(&topic, 1, &gate);
    let emitted = || running.control().status().unwrap().counts(&topic.address.name).emitted;
    wait_until("records flow", || emitted() > 0);
    thread::sleep(LONGER_THAN_THAT);
    assert!(emitted() < 1200);
    gate.open();
    assert_undisturbed(&topic, running, &arrivals, 1600);
}

#[test]
fn spout_stays_in_its_group_while_it_is_deactivated() {
    let topic = Topic::new(4);
    topic.write(0..1);
    let (running, arrivals) = read(&topic, 1, &open_gate());
    arrivals.wait_for(1);
    running.control().deactivate().unwrap();
    topic.write(1..600);
    thread::sleep(LONGER_THAN_THAT);
    assert_eq!(arrivals.count(), 1);
    running.control().activate().unwrap();
    assert_undisturbed(&topic, running, &arrivals, 600);
}

fn lose_a_partition(topic: &Topic, strategy: Properties) {
    topic.write(0..20);
    let spout = topic.address.spout(strategy, &topic.task()).unwrap();
    let mut old = Reader::new(spout.dead_letters(DEAD, 2));
    let in_flight = old.take(20);
    old.ack(in_flight.iter().filter(|record| record.offset < 3));
    topic.wait_for_commit(&[3, 3]);

    let mut new = topic.reader(strategy);
    let taken_over = new.take(7);
    let lost = taken_over[0].partition;
    let late: Vec<_> =
        in_flight.iter().filter(|r| r.partition == lost && r.offset >= 3).copied().collect();
    assert_eq!(numbers(&taken_over), numbers(&late));

    // Late outcomes bring no commit, no replay and no dead letter.
    old.ack(&late[..4]);
    for failed in [4, 5, 5] {
        old.0.fail(late[failed].id, Failure::Failed).unwrap();
        assert!(old.emitted().is_none());
    }
    old.ack(in_flight.iter().filter(|record| record.partition != lost));
    let mut expected = [10, 10];
    expected[lost as usize] = 3;
    wait_until("the partition that it kept is committed", || {
        let again = old.poll();
        assert!(again.iter().all(|record| record.partition != lost), "{again:?}");
        old.ack(&again);
        topic.committed() == expected
    });
    new.ack(&taken_over);
    topic.wait_for_commit(&[10, 10]);
}

#[test]
fn partition_that_is_taken_away_in_flight_is_left_to_its_new_owner() {
    lose_a_partition(&Topic::new(2), &[]);
}

#[test]
fn partition_that_is_handed_over_cooperatively_is_left_to_its_new_owner() {
    let strategy = [("partition.assignment.strategy", "cooperative-sticky")];
    lose_a_partition(&Topic::on_mock(2), &strategy);
}

#[test]
fn backed_up_task_lets_others_join_and_reads_what_it_regains_meanwhile() {
    let topic = Topic::new(2);
    topic.write(0..800);
    let mut stuck = topic.reader(&[]);
    wait_until("it has partitions", || !topic.logged("was assigned").is_empty());

    let mut visitor = topic.reader(&[]);
    assert_eq!(visitor.take(400).len(), 400);
    visitor.close();

    wait_until("it has both again", || topic.logged("was assigned").len() >= 4);
    let mut seen = BTreeSet::new();
    wait_until("all is committed", || {
        let records = stuck.poll();
        seen.extend(numbers(&records));
        stuck.ack(&records);
        seen.len() == 800 && topic.committed() == [400, 400]
    });
}
