//! Deaths at every instruction of a transfer, and at every system call of a creation.

use std::{
    fs::{self, File},
    io::Read,
    os::fd::{AsFd, OwnedFd},
    sync::{Barrier, mpsc},
    thread,
    time::{Duration, Instant},
};

use eyewall_ring::{Interest, Look, lane};
use eyewall_shm::{
    Builder, Channel, Error, Gone, LaneSpec, Mesh, Receiver, RecvError, Sender, Wait,
    service::{self, CallError},
};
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
    fixture::{
        Place, contents, frame, how_gone, image, segment, segment_memory, segment_size, why_gone,
    },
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
fn send_batch(sender: &mut Sender<u64>, first: u64, len: usize) {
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

/// Starts a child that can [`inherit`] the segment, and kills it right after the instruction that
/// makes its `changes`th change to the segment. Returns false if its part ended before that.
fn kill_after(changes: usize, descriptor: OwnedFd) -> bool {
    let file = File::from(descriptor.try_clone().unwrap());
    let child = Child::spawn_with("", |command| _ = command.stderr(descriptor));
    let mut tracer = Tracer::attach(child.unwrap());
    let mut before = contents(&file);
    let mut changed = 0;
    while changed < changes {
        if !tracer.advance(ptrace::step) {
            return false;
        }
        let now = contents(&file);
        changed += usize::from(now != before);
        before = now;
    }
    true
}

/// In a child: takes the segment that [`kill_after`] passed in place of the standard error.
fn inherit() -> OwnedFd {
    let descriptor = std::io::stderr().as_fd().try_clone_to_owned().unwrap();
    nix::unistd::dup2_stderr(std::io::stdout()).unwrap();
    descriptor
}

/// The arena has room for just two frames, so a leak of one would make it grow.
const FRAME: usize = 2000;

fn broadcast() -> Builder {
    Builder::one_to_many(2).capacity(4096)
}

/// Checks that a new sender and a new receiver can use the channel without growing it.
fn assert_nothing_leaked(channel: &Channel) {
    let size = segment_size(channel);
    let mut sender = channel.sender().unwrap();
    let mut receivers = [channel.receiver().unwrap(), channel.receiver().unwrap()];
    for number in 0..8 {
        sender.try_send(&frame(number, FRAME)).unwrap();
        for receiver in &mut receivers {
            assert_eq!(*receiver.try_recv().unwrap(), frame(number, FRAME));
        }
    }
    assert_eq!(segment_size(channel), size);
}

#[test]
fn a_sender_that_dies_at_any_instruction_of_a_large_message_leaves_it_whole_and_leaks_nothing() {
    in_child(|_, link| {
        let mut sender = broadcast().adopt::<[u8]>(inherit()).unwrap().sender().unwrap();
        sender.send(&frame(100, FRAME)).unwrap();
        let mut slot = sender.reserve(FRAME).unwrap();
        slot.copy_from_slice(&frame(101, FRAME));
        traced(link, || slot.publish());
    });
    let mut outcomes = Vec::new();
    for changes in 0.. {
        let channel = broadcast().anonymous::<[u8]>().unwrap();
        let mut receiver = channel.receiver().unwrap();
        let was_cut_short = kill_after(changes, channel.descriptor().unwrap());

        let mut successor = channel.sender().unwrap();
        let mut joiner = channel.receiver().unwrap();
        let latest = joiner.try_recv_latest().unwrap();
        // The successor must write over neither the pinned message nor the unread ones.
        while successor.try_send(&frame(0, FRAME)).is_ok() {}
        assert_eq!(*latest, frame(100 + latest.sequence(), FRAME));
        let mut received = 0;
        let exit = loop {
            match receiver.try_recv() {
                Ok(message) => assert_eq!(*message, frame(100 + received, FRAME)),
                Err(error) => break error,
            }
            received += 1;
        };
        assert_eq!(why_gone::<()>(Err(exit)), Gone::Died);
        outcomes.push((latest.sequence(), received));
        drop(latest);
        drop((successor, joiner, receiver));
        assert_nothing_leaked(&channel);
        if !was_cut_short {
            break;
        }
    }
    outcomes.dedup();
    assert_eq!(outcomes, [(0, 1), (1, 1), (1, 2)]);
}

#[test]
fn a_receiver_that_dies_at_any_instruction_of_a_pin_or_a_release_leaks_nothing() {
    in_child(|_, link| {
        let channel = broadcast().adopt::<[u8]>(inherit()).unwrap();
        let mut sender = channel.sender().unwrap();
        let mut early = channel.receiver().unwrap();
        sender.send(&frame(0, FRAME)).unwrap();
        let mut late = channel.receiver().unwrap();
        traced(link, || {
            drop(late.try_recv_latest().unwrap());
            drop(early.try_recv().unwrap());
        });
    });
    for changes in 0.. {
        let channel = broadcast().anonymous::<[u8]>().unwrap();
        let was_cut_short = kill_after(changes, channel.descriptor().unwrap());
        assert_nothing_leaked(&channel);
        if !was_cut_short {
            assert!(changes > 3, "only {changes} states were seen");
            break;
        }
    }
}

#[test]
fn a_sender_that_dies_at_any_instruction_of_giving_memory_back_leaks_nothing() {
    let builder = Builder::one_to_many(1).capacity(32 << 10);
    let pass = |sender: &mut Sender, receiver: &mut Receiver, count| {
        for number in 0..count {
            sender.try_send(&frame(number, FRAME)).unwrap();
            assert_eq!(*receiver.try_recv().unwrap(), frame(number, FRAME));
        }
    };
    in_child(|_, link| {
        let channel = builder.adopt::<[u8]>(inherit()).unwrap();
        let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
        // The next reference reaches the lane's fourth page, and the second is given back.
        pass(&mut sender, &mut receiver, 3 * 128 - 1);
        traced(link, || drop(sender.try_reserve(FRAME).unwrap()));
    });
    for changes in 0.. {
        let channel = builder.anonymous::<[u8]>().unwrap();
        let at_first = segment_memory(&channel);
        let was_cut_short = kill_after(changes, channel.descriptor().unwrap());
        pass(&mut channel.sender().unwrap(), &mut channel.receiver().unwrap(), 300);
        assert!(segment_memory(&channel) <= at_first + 2 * 4096);
        if !was_cut_short {
            assert!(changes > 1, "no memory was given back");
            break;
        }
    }
}

fn doubler() -> service::Builder {
    service::Builder::new(1).capacity(64).wait(Wait::Sleep)
}

/// Checks that `server` answers a new call of `client`. Returns the requests that it saw.
fn serve_a_call(
    server: &mut service::Server<u64, u64>,
    client: &mut service::Client<u64, u64>,
) -> Vec<u64> {
    thread::scope(|scope| {
        let calling = scope.spawn(|| *client.call_timeout(&50, PATIENCE).unwrap());
        let mut seen = Vec::new();
        while seen.last() != Some(&50) {
            let request = server.recv_timeout(PATIENCE).unwrap();
            let number = *request;
            request.reply(&(2 * number)).unwrap();
            seen.push(number);
        }
        assert_eq!(calling.join().unwrap(), 100);
        seen
    })
}

#[test]
fn a_client_that_dies_at_any_instruction_leaves_no_reply_for_its_successor() {
    in_child(|_, link| {
        let mut client = doubler().adopt::<u64, u64>(inherit()).unwrap().client().unwrap();
        traced(link, || _ = client.call_timeout(&1, Duration::ZERO));
    });
    let mut outcomes = Vec::new();
    for changes in 0.. {
        let service = doubler().anonymous::<u64, u64>().unwrap();
        let mut server = service.server().unwrap();
        let was_cut_short = kill_after(changes, service.descriptor().unwrap());
        outcomes.push(serve_a_call(&mut server, &mut service.client().unwrap()));
        if !was_cut_short {
            break;
        }
    }
    outcomes.dedup();
    assert_eq!(outcomes, [&[50][..], &[1, 50]]);
}

#[test]
fn a_server_that_dies_at_any_instruction_gives_a_whole_reply_or_the_news_of_its_death() {
    in_child(|_, link| {
        let mut server = doubler().adopt::<u64, u64>(inherit()).unwrap().server().unwrap();
        let request = server.recv().unwrap();
        traced(link, || request.reply(&2).unwrap());
    });
    let mut outcomes = Vec::new();
    for changes in 0.. {
        let service = doubler().anonymous::<u64, u64>().unwrap();
        let mut client = service.client().unwrap();
        let (was_cut_short, outcome) = thread::scope(|scope| {
            let calling = scope.spawn(|| client.call_timeout(&1, PATIENCE).map(|reply| *reply));
            (kill_after(changes, service.descriptor().unwrap()), calling.join().unwrap())
        });
        let mut successor = service.server().unwrap();
        if outcome.is_ok() {
            assert_eq!(how_gone(client.call(&0).unwrap_err()), (Gone::Died, false));
        }
        assert_eq!(serve_a_call(&mut successor, &mut client), [50]);
        outcomes.push(outcome);
        if !was_cut_short {
            break;
        }
    }
    assert_eq!(outcomes[0].map_err(how_gone), Err((Gone::Died, true)));
    assert_eq!(outcomes.last(), Some(&Ok(2)));
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Ok(2) | Err(CallError::Gone { .. }))));
}
