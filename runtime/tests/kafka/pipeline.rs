//! Two topologies joined by a topic.

use std::{
    collections::BTreeSet,
    env, fs,
    io::{self, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use eyewall_runtime::{Config, Next, kafka::Record};

use crate::{
    rig::{Address, Topic, batching, number},
    support::{Call, Event, Gate, bolt, finish, spout, start, wait_until},
};

/// Set for the reading process: its brokers, its topic and its file.
const READER: &str = "EYEWALL_TEST_READER";
const TEST: &str =
    "pipeline::every_record_arrives_though_the_reading_topology_is_killed_under_load";
const KILLS: usize = 2;

/// Appends each record's number to a file, until its standard input ends.
fn read(arguments: &str) {
    let [brokers, name, path] = arguments.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!() };
    let address = Address { brokers: brokers.into(), name: name.into() };
    let file = Arc::new(fs::File::options().append(true).open(path).unwrap());
    let running = start(Config::new(), |topology| {
        let records = topology.spout("records", move |task| address.spout(&[], task)).stream();
        let store = topology.bolt("store", move |_| {
            let mut file = file.clone();
            bolt::<Record, ()>(move |call, _| {
                let Call::Execute(record) = call else { return Ok(()) };
                // Slow enough that a kill finds tuples in flight.
                thread::sleep(Duration::from_millis(2));
                Ok(file.write_all(&number(&record).to_le_bytes())?)
            })
        });
        store.executors(2).shuffle(&records);
    });
    io::read_to_string(io::stdin()).unwrap();
    running.stop().unwrap();
}

fn start_reader(Address { brokers, name }: &Address, file: &Path) -> Child {
    let mut reader = Command::new(env::current_exe().unwrap());
    reader.args(["--exact", TEST]);
    reader.env(READER, format!("{brokers} {name} {}", file.display()));
    reader.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap()
}

#[test]
fn every_record_arrives_though_the_reading_topology_is_killed_under_load() {
    if let Ok(arguments) = env::var(READER) {
        return read(&arguments);
    }
    let (topic, file) = (Topic::new(4), tempfile::NamedTempFile::new().unwrap());
    let stored = || -> Vec<_> {
        let bytes = fs::read(&file).unwrap();
        bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
    };

    let (address, enough, written) = (topic.address.clone(), Gate::default(), Arc::default());
    let (gate, count): (_, Arc<AtomicU64>) = (enough.clone(), Arc::clone(&written));
    let writer = start(Config::new().set("topology.max.spout.pending", 200), |topology| {
        let numbers = topology.spout("numbers", move |_| {
            let (gate, count) = (gate.clone(), count.clone());
            spout::<u64>(move |event, out| {
                if let Event::Resolved((number, failure)) = event {
                    failure.into_iter().for_each(|_| out.emit_tracked(number, number));
                } else if gate.is_open() {
                    return Ok(Next::Finished);
                } else {
                    let number = count.fetch_add(1, Relaxed);
                    out.emit_tracked(number, number);
                    thread::sleep(Duration::from_millis(3));
                }
                Ok(Next::Emitted)
            })
        });
        topology
            .bolt("kafka", move |task| address.bolt(&[batching()], task))
            .shuffle(&numbers.stream());
    });

    let committed = || topic.committed().iter().sum::<i64>() as u64;
    for _ in 0..KILLS {
        let backlog = || written.load(Relaxed) - committed();
        wait_until("there is a backlog", || backlog() > 1000);
        let (before, mut reader) = (committed(), start_reader(&topic.address, file.path()));
        wait_until("the reader commits", || committed() > before + 100);
        reader.kill().unwrap();
        reader.wait().unwrap();
        assert!(committed() <= BTreeSet::from_iter(stored()).len() as u64);
    }

    enough.open();
    finish(writer).unwrap();
    let (total, mut reader) = (written.load(Relaxed), start_reader(&topic.address, file.path()));
    wait_until("all is committed", || committed() >= total);
    drop(reader.stdin.take());
    assert!(reader.wait().unwrap().success());
    println!("{total} records, {} repeats", stored().len() as i64 - total as i64);
    assert!(BTreeSet::from_iter(stored()).into_iter().eq(0..total));
}
