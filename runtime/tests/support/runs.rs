//! Building topologies and running them, on each transport and with a deadline.

use std::{io, sync::Arc};

use eyewall_runtime::{
    Config, RunError, Running, Topology, TopologyBuilder,
    status::{Status, Transport},
};

use super::{Log, wait_until};

/// Returns the number of shared threads, if the tests are to run that way. CI runs them both ways.
pub fn shared_threads() -> Option<String> {
    std::env::var("EYEWALL_TEST_THREADS").ok()
}

/// Adds the shared threads of this test run, unless the test has chosen its own.
pub fn with_test_threads(config: Config) -> Config {
    match shared_threads() {
        Some(threads) => Config::new().set("topology.worker.threads", threads).merge(config),
        None => config,
    }
}

/// One worker for `Ring`, and otherwise two, on free ports.
pub fn over(transport: Transport) -> Config {
    let config = with_test_threads(Config::new()).set("supervisor.slots.ports", [0; 8]);
    match transport {
        Transport::Ring => config,
        _ => config.set("topology.workers", 2).set("topology.transport", transport.to_string()),
    }
}

/// Runs `test` with a configuration for each transport, and prints which for when it fails.
pub fn on_each_transport(mut test: impl FnMut(Config)) {
    for transport in [Transport::Ring, Transport::Shm, Transport::Tcp] {
        println!("over {transport}");
        test(over(transport));
    }
}

/// Lanes at their floor of 4 KiB, and one batch for the network.
pub fn smallest_buffers(config: Config) -> Config {
    let keys = ["executor.send", "executor.receive", "receiver", "transfer"];
    keys.iter().fold(config, |config, key| config.set(&format!("topology.{key}.buffer.size"), 1))
}

#[track_caller]
pub fn build(declare: impl FnOnce(&mut TopologyBuilder)) -> Topology {
    let mut topology = Topology::builder("test");
    declare(&mut topology);
    topology.build().unwrap()
}

#[track_caller]
pub fn start(config: Config, declare: impl FnOnce(&mut TopologyBuilder)) -> Running {
    build(declare).start_local(with_test_threads(config)).unwrap()
}

/// Runs a topology in this process, to its end.
#[track_caller]
pub fn run(config: Config, declare: impl FnOnce(&mut TopologyBuilder)) -> Result<Status, RunError> {
    finish(build(declare).start_local(with_test_threads(config))?)
}

/// `Running::wait`, with a deadline.
#[track_caller]
pub fn finish(running: Running) -> Result<Status, RunError> {
    wait_until("the run ends", || running.has_ended());
    running.wait()
}

/// The warnings that `act` logs on this thread.
pub fn warnings(act: impl FnOnce()) -> Vec<String> {
    struct Lines(Log<String>);

    impl io::Write for &Lines {
        fn write(&mut self, line: &[u8]) -> io::Result<usize> {
            self.0.push(String::from_utf8_lossy(line).into_owned());
            Ok(line.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    // With a single subscriber, `tracing` lets whichever thread first logs a line decide for all
    // whether that line is of interest.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let lines = Log::default();
    let log = tracing_subscriber::fmt().with_writer(Arc::new(Lines(lines.clone())));
    tracing::subscriber::with_default(log.with_max_level(tracing::Level::WARN).finish(), act);
    lines.all()
}
