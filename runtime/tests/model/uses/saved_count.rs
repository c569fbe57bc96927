//! A count that saves its state at a stop, and has it back at the next start.

use eyewall_runtime::{status::State, *};

use crate::support::{Log, finish, on_each_transport, sink, spout, start, wait_until};

#[derive(Default)]
struct Count(u64);

impl Bolt for Count {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, _: u64, _: &mut Output<u64>) -> Result {
        self.0 += 1;
        Ok(())
    }

    fn finish(&mut self, why: Drain, out: &mut Output<u64>) -> Result {
        if why == Drain::EndOfInput {
            out.emit(self.0);
        }
        Ok(())
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.0.to_le_bytes().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.0 = u64::from_le_bytes(state.try_into()?);
        Ok(())
    }
}

/// Counts ten numbers, after which the spout answers `then`.
fn count_ten(config: &Config, then: Next, totals: &Log<u64>) -> Running {
    start(config.clone(), |topology| {
        let numbers = topology.spout("numbers", move |_| {
            let mut numbers = 0..10;
            spout::<u64>(move |_, out| {
                numbers.by_ref().for_each(|number| out.emit(number));
                Ok(then)
            })
        });
        let count = topology.bolt("count", |_| Count::default()).executors(2);
        topology.bolt("totals", sink(totals)).global(&count.shuffle(&numbers.stream()).stream());
    })
}

#[test]
fn a_count_goes_on_after_a_stop_and_starts_anew_after_the_end() {
    on_each_transport(|config| {
        let (folder, totals) = (tempfile::tempdir().unwrap(), Log::default());
        let config = config.set("topology.state.dir", folder.path());

        let running = count_ten(&config, Next::Idle, &totals);
        let emitted = || running.control().status().unwrap().counts("numbers").emitted;
        wait_until("the numbers are emitted", || emitted() == 10);
        running.control().stop().unwrap();
        assert_eq!(finish(running).unwrap().state, State::Stopped);
        assert!(totals.all().is_empty());

        finish(count_ten(&config, Next::Finished, &totals)).unwrap();
        assert_eq!(totals.all(), [10, 10]);
        finish(count_ten(&config, Next::Finished, &totals)).unwrap();
        assert_eq!(totals.all(), [10, 10, 5, 5]);
    });
}
