//! Senders and receivers killed at seeded random moments under load, with every message checked.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::Write,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use eyewall_shm::{Builder, Gone, RecvError, SendError};

use crate::{
    child::{Child, PATIENCE, in_child},
    fixture::{Place, message},
};

const SEED: u64 = 0x5eed;
const KILLS: usize = 80;

fn builder() -> Builder {
    Builder::many_to_one(2).capacity(1024)
}

/// Appends a line in one system call, so that it survives its writer whole or not at all. The lines
/// are of one size, which divides a page.
fn note(mut log: &File, event: &str, sender: impl ToString, sequence: u64) {
    log.write_all(format!("{event:9} {:9} {sequence:11}\n", sender.to_string()).as_bytes())
        .unwrap();
}

fn send(folder: &Path, log: &File) {
    let mut sender = builder().open_path::<[u8]>(folder.join("channel")).unwrap().sender().unwrap();
    for sequence in 0.. {
        let bytes = message(sequence);
        let mut slot = loop {
            match sender.reserve(bytes.len()) {
                Err(SendError::Gone(Gone::Died)) => {}
                reserved => break reserved.unwrap(),
            }
        };
        slot.copy_from_slice(&bytes);
        if sequence % 3 == 0 {
            slot.publish()
        } else {
            slot.commit()
        }
        note(log, "committed", sender.id(), sequence);
    }
}

/// Receives until the senders have all left, if `to_the_end`, and otherwise until it is killed.
fn receive(folder: &Path, log: &File, to_the_end: bool) {
    let channel = builder().open_path::<[u8]>(folder.join("channel")).unwrap();
    let mut receiver = channel.receiver().unwrap();
    note(log, "started", "-", 0);
    loop {
        match if to_the_end { receiver.try_recv() } else { receiver.recv() } {
            Ok(received) => {
                let is_whole = *received == message(received.sequence());
                let event = if is_whole { "received" } else { "torn" };
                note(log, event, received.sender(), received.sequence());
            }
            Err(RecvError::Gone { sender, why: Gone::Died }) => note(log, "died", sender, 0),
            Err(RecvError::Empty) => return,
            Err(other) => panic!("{other}"),
        }
    }
}

#[test]
fn nothing_committed_is_lost_torn_or_reordered() {
    let open_log =
        |folder: &Path| File::options().append(true).create(true).open(folder.join("log"));
    in_child(|folder, link| {
        let (folder, is_receiver) = (Path::new(folder), link.hear() == 0);
        let log = open_log(folder).unwrap();
        link.tell(0);
        if is_receiver { receive(folder, &log, false) } else { send(folder, &log) }
    });
    let place = Place::new();
    let log = open_log(place.folder.path()).unwrap();
    let _keeps_it_alive = builder().open_path::<[u8]>(&place.path).unwrap();
    let start = |role: usize| {
        let mut child = Child::spawn(place.folder.path());
        child.link.tell(role as u8);
        child.link.hear();
        child
    };
    let (mut random, mut children) = (fastrand::Rng::with_seed(SEED), [0, 1, 2].map(start));
    for _ in 0..KILLS {
        // Traffic must flow between any two kills; a moment of it is then picked at random.
        let (size, deadline) = (log.metadata().unwrap().len(), Instant::now() + PATIENCE);
        while log.metadata().unwrap().len() < size + 4096 {
            assert!(Instant::now() < deadline, "the channel has stalled");
            thread::sleep(Duration::from_micros(100));
        }
        thread::sleep(Duration::from_micros(random.u64(..2000)));
        let role = random.usize(..3);
        assert!(children[role].kill(), "a child has failed by itself");
        children[role] = start(role);
    }
    assert!(children.iter().all(Child::kill));
    receive(place.folder.path(), &log, true);
    check(&fs::read_to_string(place.folder.path().join("log")).unwrap());
}

#[derive(Default)]
struct Account {
    committed: u64,
    received: u64,
    died: bool,
}

fn check(log: &str) {
    let mut accounts = HashMap::<&str, Account>::new();
    // The one message that the next receiver may see again: its predecessor died holding it.
    let (mut last, mut held) = (None, None);
    for line in log.lines() {
        let [event, sender, sequence] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let (account, sequence) = (accounts.entry(sender).or_default(), sequence.parse().unwrap());
        match event {
            "committed" => account.committed = sequence + 1,
            "started" => held = last,
            "died" => assert!(!std::mem::replace(&mut account.died, true), "twice: {line}"),
            "received" => {
                last = Some((sender, sequence));
                if held.take_if(|held| Some(*held) == last).is_none() {
                    assert_eq!((sequence, account.died), (account.received, false), "{line}");
                    account.received += 1;
                }
            }
            _ => panic!("{line}"),
        }
    }
    for (sender, Account { committed, received, .. }) in &accounts {
        // It may have died between a commit and its note.
        assert!(
            (*committed..=committed + 1).contains(received),
            "{sender}: {received} of {committed}"
        );
    }
    assert!(accounts.values().filter(|account| account.died).count() > KILLS / 4);
    assert!(accounts.values().map(|account| account.received).sum::<u64>() > 1000);
}
