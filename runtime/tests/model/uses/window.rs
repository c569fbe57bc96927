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
            self.inputs.drain(..).for_each(|input| input.ack(out));
        }
        Ok(())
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
