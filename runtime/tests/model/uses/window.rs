//! A window that keeps its inputs and acks them on a tick.

use std::time::Duration;

use eyewall_runtime::{testing::BoltHarness, *};

use crate::support::{Log, Numbers, on_each_transport, run, sink};

#[derive(Default)]
struct Sum {
    sum: u64,
    inputs: Vec<Held>,
}

impl Bolt for Sum {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        self.sum += number;
        self.inputs.push(out.keep());
        Ok(())
    }

    fn tick(&mut self, out: &mut Output<u64>) -> Result {
        if !self.inputs.is_empty() {
            out.anchored(&self.inputs).emit(std::mem::take(&mut self.sum));
            for input in self.inputs.drain(..) {
                input.ack(out);
            }
        }
        Ok(())
    }

    fn flush(&mut self, why: Drain, out: &mut Output<u64>) -> Result<Flush> {
        if why != Drain::Stalled {
            self.tick(out)?;
        }
        Ok(Flush::Done)
    }
}

#[test]
fn a_window_acks_its_inputs_on_a_tick() {
    on_each_transport(|config| {
        let (sums, outcomes) = (Log::default(), Log::default());
        let status = run(config.set("topology.max.spout.pending", 300), |topology| {
            let numbers =
                topology.spout("numbers", Numbers::new(0..1000).tracked(&outcomes).open());
            let sum = topology.bolt("sum", |_| Sum::default()).tick(Duration::from_millis(5));
            topology.bolt("sums", sink(&sums)).shuffle(&sum.shuffle(&numbers.stream()).stream());
        });
        assert_eq!(status.unwrap().counts("numbers").acked, 1000);
        assert_eq!(sums.all().iter().sum::<u64>(), 499_500);
        assert!(sums.count() >= 4, "a window holds no more than may be pending");
    });
}

#[test]
fn a_window_that_reaches_the_pending_limit_does_not_fire_early() {
    const PERIOD: Duration = Duration::from_millis(400);

    let sums = Log::default();
    let status = run(Config::new(), |topology| {
        let numbers = Numbers::new(0..50_000).tracked(&Log::default());
        let numbers = topology.spout("numbers", numbers.open()).stream();
        let sum = topology.bolt("sum", |_| Sum::default()).tick(PERIOD).shuffle(&numbers);
        topology.bolt("sums", sink(&sums)).shuffle(&sum.stream());
    });
    // Only the last window is closed by the end of the input.
    assert!(sums.count() >= 4 && status.unwrap().uptime >= PERIOD * 2);
    assert_eq!(sums.all().iter().sum::<u64>(), (0..50_000).sum::<u64>());
}

#[test]
fn a_window_can_be_ticked_by_hand() -> Result {
    let mut window = BoltHarness::new(Sum::default());
    window.execute(3)?;
    window.execute(4)?;
    assert!(window.acked().is_empty());
    window.call(Bolt::tick)?;
    assert_eq!(window.emitted(), [7]);
    assert_eq!(window.acked(), [0, 1]);
    Ok(())
}
