//! Deaths at every instruction of a transfer, and at every system call of a creation.

use std::{
    fs,
    io::Read,
    sync::{Barrier, mpsc},
    thread,
    time::Instant,
};

use eyewall_ring::{Interest, Look, lane};
use eyewall_shm::{Builder, Channel, Error, Gone, LaneSpec, Mesh, RecvError};
use nix::{
    libc,
    sys::{
        ptrace,
        signal::Signal,
        wait::{WaitPidFlag, waitpid},
    },
    unistd::{Pid, gettid},
};

use crate::{
    child::{Child, Link, PATIENCE, in_child},
    fixture::{Place, image, segment, why_gone},
};

/// In a child: runs `part` under the parent's [`Tracer`].
fn traced(link: &mut Link, part: impl FnOnce()) {
    link.tell_number(gettid().as_raw() as u64);
    link.hear();
    part();
    link.pause();
}

/// Moves a child's [`traced`] part on step by step. Dropping it kills the child where it stands.
struct Tracer {
    child: Child,
    thread: Pid,
}

impl Tracer {
    fn attach(mut child: Child) -> Self {
        let thread = Pid::from_raw(child.link.hear_number() as i32);
        ptrace::attach(thread).expect("a process may trace its child");
        waitpid(thread, Some(WaitPidFlag::__WALL)).unwrap();
        child.link.tell(0);
        child.link.0.set_nonblocking(true).unwrap();
        Self { child, thread }
    }

    /// Takes one step, and says whether the part has more.
    fn advance(&mut self, step: fn(Pid, Option<Signal>) -> nix::Result<()>) -> bool {
        step(self.thread, None).unwrap();
        waitpid(self.thread, Some(WaitPidFlag::__WALL)).unwrap();
        self.child.link.0.read(&mut [0]).is_err()
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.child.signal(Signal::SIGKILL);
        let _ = waitpid(self.thread, Some(WaitPidFlag::__WALL));
    }
}

fn builder() -> Builder {
    Builder::one_to_one().capacity(128)
}

/// The channel as a death after each instruction of the child would leave it, without repeats.
fn aftermaths(channel: &Channel<u64>) -> Vec<Channel<u64>> {
    let child = Child::spawn("");
    channel.share_over(&child.link.0).unwrap();
    let mut tracer = Tracer::attach(child);
    let mut images = vec![image(channel)];
    while tracer.advance(ptrace::step) {
        images.push(image(channel));
        images.dedup();
    }
    images.iter().map(|image| builder().adopt(segment(image)).unwrap()).collect()
}

/// Sends the numbers from `first` in one batch.
fn send_batch(sender: &mut eyewall_shm::Sender<u64>, first: u64, len: usize) {
    let mut slot = sender.try_reserve(len).unwrap();
    slot.iter_mut().zip(first..).for_each(|(item, number)| *item = number);
    slot.publish();
}

/// A channel that is empty, and whose next record but one must wrap.
fn near_the_end_of_a_lap() -> Channel<u64> {
    let channel = builder().anonymous().unwrap();
    let mut receiver = channel.receiver().unwrap();
    send_batch(&mut channel.sender().unwrap(), 0, 6);
    drop(receiver.try_recv_batch().unwrap());
    assert_eq!(why_gone(receiver.try_recv()), Gone::Closed);
    channel
}

/// What a new receiver gets before its sender is gone, and why that is.
fn read_out(channel: &Channel<u64>) -> (Vec<u64>, Gone) {
    let successor = channel.sender().unwrap();
    let (mut receiver, mut numbers) = (channel.receiver().unwrap(), Vec::new());
    loop {
        match receiver.try_recv() {
            Ok(number) => {
                assert_eq!(*number, number.sequence());
                numbers.push(*number);
            }
            Err(RecvError::Gone { sender, why }) if sender != successor.id() => {
                return (numbers, why);
            }
            Err(other) => panic!("{other}"),
        }
    }
}

#[test]
fn a_sender_that_dies_at_any_instruction_leaves_whole_batches() {
    in_child(|_, link| {
        let mut sender = builder().adopt_from::<u64>(&link.0).unwrap().sender().unwrap();
        traced(link, || [0, 3].into_iter().for_each(|first| send_batch(&mut sender, first, 3)));
    });
    let mut seen: Vec<_> = aftermaths(&near_the_end_of_a_lap()).iter().map(read_out).collect();
    assert!(seen.len() > 10, "only {} states were seen", seen.len());
    seen.dedup();
    assert_eq!(seen, [0, 3, 6].map(|count| ((0..count).collect(), Gone::Died)));
}

#[test]
fn a_receiver_that_dies_at_any_instruction_is_followed_without_gap_or_step_back() {
    in_child(|_, link| {
        let mut receiver = builder().adopt_from::<u64>(&link.0).unwrap().receiver().unwrap();
        traced(link, || (0..6).for_each(|_| drop(receiver.try_recv().unwrap())));
    });
    let channel = near_the_end_of_a_lap();
    let mut sender = channel.sender().unwrap();
    [0, 3].into_iter().for_each(|first| send_batch(&mut sender, first, 3));
    let mut seen: Vec<_> = aftermaths(&channel).iter().map(|dead| read_out(dead).0).collect();
    seen.dedup();
    assert_eq!(seen, (0..=6).map(|first| (first..6).collect()).collect::<Vec<Vec<_>>>());
}

/// Whether `thread` is blocked in the futex call, or stopped on its way in.
fn is_at_futex(thread: Pid) -> bool {
    let call = fs::read_to_string(format!("/proc/{thread}/syscall"));
    call.is_ok_and(|call| call.starts_with(&format!("{} ", libc::SYS_futex)))
}

/// The party has cleared the sleeper's bits by then, so a plain ring would find nobody to wake.
#[test]
fn a_successor_on_a_mesh_gives_the_wake_up_that_a_dead_party_owed() {
    let settings = lane::Builder::new(0);
    in_child(|end, link| {
        let mesh = Mesh::adopt_from(&link.0).unwrap();
        let mut writer = mesh.writer(0, &settings).unwrap();
        let mut reader = mesh.reader(1, &settings).unwrap();
        traced(link, || match end {
            "writer" => writer.try_send(&[]).unwrap(),
            _ => drop(reader.try_recv().unwrap()),
        });
    });
    for end in ["writer", "reader"] {
        let mesh = Mesh::create(2, &[LaneSpec::new(64, 1, 0), LaneSpec::new(64, 0, 1)]).unwrap();
        let mut writer = mesh.writer(1, &settings).unwrap();
        writer.try_send(&[]).unwrap();
        let child = Child::spawn(end);
        mesh.share_over(&child.link.0).unwrap();
        let mut tracer = Tracer::attach(child);

        let doorbell = mesh.doorbell(0).unwrap();
        // A sleep with a time limit would end with no wake-up at all.
        let arm = || doorbell.arm(Interest::DATA | Interest::SPACE, Look::Everything);
        let ticket = std::iter::repeat_with(arm).find(|it| it.time_limit().is_none()).unwrap();
        let (tell, news) = mpsc::channel();
        let sleeper = thread::spawn(move || {
            tell.send(gettid()).unwrap();
            doorbell.sleep(ticket, None);
            tell.send(gettid()).unwrap();
        });
        let (sleeping, start) = (news.recv().unwrap(), Instant::now());
        while !is_at_futex(sleeping) {
            assert!(!sleeper.is_finished(), "the sleep ended by itself");
            assert!(start.elapsed() < PATIENCE, "the sleeper never lay down");
            thread::yield_now();
        }
        assert!(tracer.advance(ptrace::syscall));
        while !is_at_futex(tracer.thread) {
            assert!(tracer.advance(ptrace::syscall), "the {end} woke nobody");
        }
        drop(tracer);

        match end {
            "writer" => drop(mesh.writer(0, &settings).unwrap()),
            _ => drop(mesh.reader(1, &settings).unwrap()),
        }
        news.recv_timeout(PATIENCE).expect("the successor wakes the sleeper");
    }
}

#[test]
fn after_a_creators_death_at_any_step_one_of_two_replacements_wins() {
    in_child(|path, link| traced(link, || drop(builder().open_path::<u16>(path).unwrap())));
    let (place, mut left_a_file) = (Place::new(), false);
    for steps in (1..).step_by(2) {
        let mut tracer = Tracer::attach(Child::spawn(&place.path));
        let finished = !(0..steps).all(|_| tracer.advance(ptrace::syscall));
        drop(tracer);
        left_a_file |= !place.is_empty();

        let start = Barrier::new(2);
        let replace = |name| {
            start.wait();
            builder().type_name(name).open_path::<u64>(&place.path)
        };
        let (first, second) = thread::scope(|scope| {
            let first = scope.spawn(|| replace("First"));
            let second = replace("Second");
            (first.join().unwrap(), second)
        });
        let ((Ok(winner), Err(Error::WrongType { .. }))
        | (Err(Error::WrongType { .. }), Ok(winner))) = (first, second)
        else {
            panic!("after {steps} steps there was no single winner");
        };
        assert!(place.path.exists());
        drop(winner);
        assert!(place.is_empty());
        if finished {
            break;
        }
    }
    assert!(left_a_file);
}
