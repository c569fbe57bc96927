//! Waiting in async code, on several channels at once, and in an event loop.

use std::{
    fs,
    os::fd::AsFd,
    pin::pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    thread,
    time::{Duration, Instant},
};

use eyewall_ring::lane;
use eyewall_shm::{Builder, Gone, RecvError, Selector, SendError, Source, Wait};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use pollster::block_on;

use crate::{
    child::{Child, PATIENCE, in_child},
    fixture::{Place, why_gone},
};

fn builder() -> Builder {
    Builder::one_to_one().capacity(64)
}

fn is_readable(selector: &Selector, timeout: Duration) -> bool {
    let mut descriptors = [PollFd::new(selector.as_fd(), PollFlags::POLLIN)];
    poll(&mut descriptors, PollTimeout::try_from(timeout).unwrap()).unwrap() == 1
}

#[test]
fn async_ends_wake_each_other_across_processes_and_hear_of_a_death() {
    in_child(|path, link| {
        let mut sender = builder().open_path::<u64>(path).unwrap().sender().unwrap();
        block_on(async {
            for n in 0..300 {
                sender.send_async(&n).await.unwrap();
            }
            sender.drain_async().await.unwrap();
        });
        link.pause();
    });
    let place = Place::new();
    let mut receiver = builder().open_path::<u64>(&place.path).unwrap().receiver().unwrap();
    // A cancelled wait takes nothing, and leaves a waker behind that must not be the one woken.
    assert!(pin!(receiver.recv_async()).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let mut child = Child::spawn(&place.path);
    (0..300).for_each(|n| assert_eq!(*block_on(receiver.recv_async()).unwrap(), n));
    child.link.hear();
    child.kill();
    assert_eq!(why_gone(block_on(receiver.recv_batch_async())), Gone::Died);
    drop(receiver);
    assert!(place.is_empty());
}

#[test]
fn a_waker_that_panics_keeps_no_later_one_from_being_woken() {
    struct Faulty(mpsc::Sender<()>);

    impl Wake for Faulty {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
            panic!("on purpose");
        }
    }

    let channel = builder().anonymous::<u64>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    let (log, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Faulty(log)));
    for n in 0..2 {
        assert!(pin!(receiver.recv_async()).poll(&mut Context::from_waker(&waker)).is_pending());
        sender.send(&n).unwrap();
        woken.recv_timeout(PATIENCE).unwrap();
        assert_eq!(*receiver.try_recv().unwrap(), n);
    }
}

#[test]
fn one_thread_waits_on_channels_of_different_types() {
    in_child(|_, link| {
        let mut numbers = builder().adopt_from::<u64>(&link.0).unwrap().sender().unwrap();
        let mut words = builder().adopt_from::<[u8]>(&link.0).unwrap().sender().unwrap();
        loop {
            match link.hear() {
                0 => numbers.reserve(1).unwrap().commit(),
                _ => words.send(b"word").unwrap(),
            }
        }
    });
    let (numbers, words) =
        (builder().anonymous::<u64>().unwrap(), builder().anonymous::<[u8]>().unwrap());
    let mut child = Child::spawn("");
    numbers.share_over(&child.link.0).and(words.share_over(&child.link.0)).unwrap();
    let (mut numbers, mut words) = (numbers.receiver().unwrap(), words.receiver().unwrap());
    let mut selector = Selector::new().unwrap();
    for which in [0, 1, 1, 0, 0, 1] {
        assert_eq!(
            selector.wait_timeout(&mut [&mut numbers, &mut words], Duration::from_millis(1)),
            None
        );
        child.link.tell(which);
        let chosen = selector.wait_timeout(&mut [&mut numbers, &mut words], PATIENCE);
        assert_eq!(chosen, Some(which.into()));
        assert!(if which == 0 { numbers.try_recv().is_ok() } else { words.try_recv().is_ok() });
    }
    child.kill();
    assert_eq!(selector.wait_timeout(&mut [&mut words], PATIENCE), Some(0));
    assert_eq!(selector.wait(&mut [&mut words]), 0);
    assert_eq!(why_gone(words.try_recv()), Gone::Died);
    assert_eq!(words.try_recv().unwrap_err(), RecvError::Empty);
}

#[test]
fn sources_that_are_ready_together_are_chosen_in_turn() {
    let [mut first, mut second] =
        [(); 2].map(|()| builder().anonymous::<u8>().unwrap().sender().unwrap());
    let mut selector = Selector::new().unwrap();
    assert_eq!([(); 4].map(|()| selector.wait(&mut [&mut first, &mut second])), [0, 1, 0, 1]);
}

/// Runs an event loop until the selector's descriptor stays unreadable. An end's first sleep has a
/// time limit, so the descriptor may be readable once for nothing.
fn wait_until_quiet(selector: &mut Selector, source: &mut dyn Source) {
    let is_quiet = (0..3).any(|_| {
        assert_eq!(selector.try_wait(&mut [&mut *source]), None);
        !is_readable(selector, Duration::from_millis(20))
    });
    assert!(is_quiet);
}

#[test]
fn an_event_loop_hears_of_messages_and_of_room() {
    let channel = builder().anonymous::<u128>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    let mut selector = Selector::new().unwrap();
    wait_until_quiet(&mut selector, &mut receiver);
    while sender.try_send(&0) != Err(SendError::Full) {}
    assert!(is_readable(&selector, PATIENCE));
    assert_eq!(selector.try_wait(&mut [&mut sender, &mut receiver]), Some(1));

    wait_until_quiet(&mut selector, &mut sender);
    drop(receiver.try_recv().unwrap());
    assert!(is_readable(&selector, PATIENCE));
    assert_eq!(selector.try_wait(&mut [&mut sender]), Some(0));
    sender.try_send(&0).unwrap();
}

#[test]
fn a_waiting_end_sleeps_and_a_closed_one_leaves_no_thread_or_descriptor() {
    in_child(|_, _| {
        let count = |folder| fs::read_dir(folder).unwrap().count();
        let held = || (count("/proc/self/task"), count("/proc/self/fd"));
        let before = held();
        let channel = builder().wait(Wait::Adaptive).anonymous::<u8>().unwrap();
        let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
        assert_eq!(Selector::new().unwrap().try_wait(&mut [&mut receiver]), None);

        let deadline = Instant::now() + PATIENCE;
        let wait_until = |is_so: &dyn Fn() -> bool| {
            while !is_so() {
                assert!(Instant::now() < deadline);
                thread::sleep(Duration::from_millis(1));
            }
        };
        let stat = format!("/proc/self/task/{}/stat", nix::unistd::gettid());
        thread::scope(|scope| {
            scope.spawn(move || {
                wait_until(&|| fs::read_to_string(&stat).unwrap().contains(") S "));
                sender.send(&1).unwrap();
            });
            assert_eq!(*receiver.recv_timeout(PATIENCE).unwrap(), 1);
        });
        drop((receiver, channel));
        wait_until(&|| held() == before);
    });
    Child::spawn("").finish();
}

/// Sends a number each time that it is woken.
struct Reporter(usize, mpsc::Sender<usize>);

impl Wake for Reporter {
    fn wake(self: Arc<Self>) {
        let _ = self.1.send(self.0);
    }
}

#[test]
fn fifty_awaited_receivers_take_one_extra_thread_and_each_is_woken() {
    in_child(|_, _| {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let channels: Vec<_> = (0..50).map(|_| builder().anonymous::<usize>().unwrap()).collect();
        let mut receivers: Vec<_> = channels.iter().map(|it| it.receiver().unwrap()).collect();
        let mut senders: Vec<_> = channels.iter().map(|it| it.sender().unwrap()).collect();
        let before = threads();
        let (log, woken) = mpsc::channel();
        let mut futures: Vec<_> =
            receivers.iter_mut().map(|it| Box::pin(it.recv_async())).collect();
        let mut poll = |index: usize| {
            let waker = Waker::from(Arc::new(Reporter(index, log.clone())));
            let polled = futures[index].as_mut().poll(&mut Context::from_waker(&waker));
            polled.map(|message| *message.unwrap())
        };
        assert!((0..50).all(|index| poll(index).is_pending()));
        if has_futex_waitv() {
            assert_eq!(threads(), before + 1);
        }
        for (index, sender) in senders.iter_mut().enumerate().rev() {
            sender.send(&index).unwrap();
            // A task can be woken for nothing, and then just polls again.
            let mut polls = std::iter::repeat_with(|| poll(woken.recv_timeout(PATIENCE).unwrap()));
            assert_eq!(polls.find(Poll::is_ready), Some(Poll::Ready(index)));
        }
    });
    Child::spawn("").finish();
}

fn has_futex_waitv() -> bool {
    // SAFETY: with no futexes the call reads no memory, and fails at once.
    let result = unsafe { nix::libc::syscall(nix::libc::SYS_futex_waitv, 0, 0, 0, 0, 0) };
    nix::errno::Errno::result(result) == Err(nix::errno::Errno::EINVAL)
}

#[test]
fn a_loop_of_ready_calls_yields_to_its_executor() {
    let channel = builder().anonymous::<u64>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    let sends = async {
        for number in 0..1000 {
            sender.send_async(&number).await.unwrap();
            drop(receiver.try_recv().unwrap());
        }
    };
    assert!(pin!(sends).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let receives = async {
        for number in 0..1000 {
            sender.try_send(&number).unwrap();
            drop(receiver.recv_async().await.unwrap());
        }
    };
    assert!(pin!(receives).poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

#[test]
fn one_selector_waits_on_a_channel_and_on_both_ends_of_lanes() {
    let channel = builder().anonymous::<u64>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    let (mut writer, mut reader) = lane::Builder::new(64).build().unwrap();
    let (mut full_writer, mut slow_reader) = lane::Builder::new(64).build().unwrap();
    while full_writer.try_send(&[0; 24]).is_ok() {}
    let mut selector = Selector::new().unwrap();
    for which in [1, 0, 1, 2] {
        assert_eq!(selector.try_wait(&mut [&mut receiver, &mut reader, &mut full_writer]), None);
        match which {
            0 => sender.send(&1).unwrap(),
            1 => writer.send(b"1").unwrap(),
            _ => drop(slow_reader.try_recv().unwrap()),
        }
        assert!(is_readable(&selector, PATIENCE));
        let chosen = selector.try_wait(&mut [&mut receiver, &mut reader, &mut full_writer]);
        assert_eq!(chosen, Some(which));
        let outcomes = [
            receiver.try_recv().is_ok(),
            reader.try_recv().is_ok(),
            full_writer.try_send(&[0; 24]).is_ok(),
        ];
        assert_eq!(outcomes, [0, 1, 2].map(|index| index == which));
    }
}
