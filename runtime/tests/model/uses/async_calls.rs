//! A bolt that makes slow async calls, 100 at a time.

use std::{sync::mpsc, task::Waker, thread, time::Duration};

use eyewall_runtime::*;
use tokio::runtime::{Builder, Handle};

use crate::support::{Gate, Log, Numbers, finish, on_each_transport, settled, sink, start};

const AT_A_TIME: usize = 100;

/// Answers nothing until its gate is open.
#[derive(Clone, Default)]
struct Service {
    asked: Log<u64>,
    gate: Gate,
}

impl Service {
    async fn double(self, number: u64) -> u64 {
        self.asked.push(number);
        loop {
            tokio::time::sleep(Duration::from_millis(10)).await;
            if self.gate.is_open() {
                return 2 * number;
            }
        }
    }
}

struct Ask {
    service: Service,
    tokio: Handle,
    waker: Waker,
    answer: mpsc::Sender<(Held, u64)>,
    answers: mpsc::Receiver<(Held, u64)>,
    under_way: usize,
}

impl Bolt for Ask {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        let (input, call) = (out.keep(), self.service.clone().double(number));
        let (answer, waker) = (self.answer.clone(), self.waker.clone());
        self.tokio.spawn(async move {
            let _ = answer.send((input, call.await));
            waker.wake();
        });
        self.under_way += 1;
        if self.under_way == AT_A_TIME {
            out.pause_input();
        }
        Ok(())
    }

    fn wake(&mut self, out: &mut Output<u64>) -> Result {
        for (input, doubled) in self.answers.try_iter() {
            out.anchored([&input]).emit(doubled);
            input.ack(out);
            self.under_way -= 1;
            out.resume_input();
        }
        Ok(())
    }

    fn flush(&mut self, _: Drain, _: &mut Output<u64>) -> Result<Flush> {
        Ok(if self.under_way == 0 { Flush::Done } else { Flush::Pending })
    }
}

fn ask_for(count: u64, numbers: Numbers, config: Config) {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let (tokio, (_stop, stopped)) = (runtime.handle().clone(), mpsc::channel::<()>());
    thread::spawn(move || runtime.block_on(runtime.spawn_blocking(move || stopped.recv())));

    let (service, doubled) = (Service::default(), Log::default());
    let running = start(config, |topology| {
        let service = service.clone();
        let ask = topology.bolt("ask", move |task| {
            let (service, tokio) = (service.clone(), tokio.clone());
            let (answer, answers) = mpsc::channel();
            Ask { service, tokio, waker: task.waker(), answer, answers, under_way: 0 }
        });
        let ask = ask.shuffle(&topology.spout("numbers", numbers.open()).stream());
        topology.bolt("doubled", sink(&doubled)).shuffle(&ask.stream());
    });

    let at_once = AT_A_TIME.min(count as usize);
    service.asked.wait_for(at_once);
    assert_eq!(settled(|| service.asked.count()), at_once);
    assert!(!running.has_ended());
    service.gate.open();
    assert_eq!(finish(running).unwrap().counts("numbers").failed, 0);
    assert!(doubled.sorted().into_iter().eq((0..count).map(|number| 2 * number)));
}

#[test]
fn a_bolt_takes_no_input_while_a_hundred_calls_are_under_way() {
    on_each_transport(|config| ask_for(450, Numbers::new(0..450).tracked(&Log::default()), config));
}

#[test]
fn calls_under_way_hold_up_the_drain_though_nothing_is_tracked() {
    on_each_transport(|config| ask_for(50, Numbers::new(0..50), config));
}
