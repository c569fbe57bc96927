//! How often a waiter sleeps, and what a sleep between processes relies on.
#![cfg(all(target_os = "linux", not(miri)))]

use std::{
    fs,
    ptr::NonNull,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use eyewall_ring::{
    Doorbell, Interest, Look, Wait,
    lane::{Builder, Writer},
};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The bit of the word that asks ringers to fence.
const FENCE: u32 = 1 << 6;

/// A handle on `word` as one process would have it.
fn doorbell_over(word: &Arc<AtomicU32>) -> Doorbell {
    // SAFETY: the word is an atomic, and the doorbell keeps it alive.
    unsafe { Doorbell::from_raw(NonNull::from(&**word).cast(), word.clone()) }
}

fn times_this_thread_slept() -> u32 {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

fn may_sleep_without_limit(doorbell: &Doorbell) -> bool {
    doorbell.arm(Interest::DATA, Look::Everything).time_limit().is_none()
}

fn await_grace_period(doorbell: &Doorbell) {
    let start = Instant::now();
    while !may_sleep_without_limit(doorbell) {
        assert!(start.elapsed() < TIMEOUT, "the time limit was never lifted");
    }
}

fn commit(writer: &mut Writer) {
    writer.reserve(0).unwrap().commit();
}

#[test]
fn at_light_load_a_reader_sleeps_once_for_each_message() {
    const MESSAGES: u32 = 100;
    let word = Arc::default();
    let local = Doorbell::new();
    for (ours, theirs) in [(local.clone(), local), (doorbell_over(&word), doorbell_over(&word))] {
        let (mut writer, mut reader) = Builder::new(4096).reader_doorbell(theirs).build().unwrap();
        thread::spawn(move || {
            for _ in 0..MESSAGES {
                thread::sleep(4 * Wait::NAP);
                commit(&mut writer);
                writer.flush();
            }
        });
        let before = times_this_thread_slept();
        for _ in 0..MESSAGES {
            let poll = |look| reader.ready(look).unwrap().then_some(());
            ours.wait_until(Wait::Adaptive, Interest::DATA, Some(Instant::now() + TIMEOUT), poll);
            drop(reader.take().unwrap());
        }
        let sleeps = times_this_thread_slept() - before;
        assert!(sleeps < MESSAGES * 3 / 2, "{sleeps} sleeps for {MESSAGES} messages");
    }
}

#[test]
fn a_commit_that_wakes_the_reader_leaves_nothing_for_the_flush_to_ring() {
    let word = Arc::default();
    let doorbell = doorbell_over(&word);
    let (mut writer, _reader) =
        Builder::new(4096).reader_doorbell(doorbell.clone()).build().unwrap();
    let ticket = doorbell.arm(Interest::DATA, Look::Everything);
    commit(&mut writer);
    assert_ne!(word.load(Ordering::Relaxed), ticket.expected());
    let ticket = doorbell.arm(Interest::DATA, Look::Everything);
    writer.flush();
    assert_eq!(word.load(Ordering::Relaxed), ticket.expected());
}

#[test]
fn heavy_traffic_stops_the_fences_and_brings_the_nap_back() {
    let word = Arc::default();
    let doorbell = doorbell_over(&word);
    let (mut writer, _reader) =
        Builder::new(4096).reader_doorbell(doorbell.clone()).build().unwrap();
    await_grace_period(&doorbell);
    doorbell.record_wait(Duration::from_millis(1));
    for messages in 0..100 {
        assert_eq!(doorbell.is_lightly_loaded(), messages <= 65, "after {messages} messages");
        commit(&mut writer);
    }
    assert_eq!(word.load(Ordering::Relaxed) & FENCE, 0);
}

#[test]
fn between_processes_a_sleep_has_a_time_limit_until_ringers_are_sure_to_fence() {
    let word = Arc::default();
    let ours = doorbell_over(&word);
    let start = Instant::now();
    assert!(!may_sleep_without_limit(&ours));
    await_grace_period(&ours);
    assert!(start.elapsed() >= Duration::from_micros(250));
    ours.ring();
    assert!(may_sleep_without_limit(&ours), "a wake-up leaves the request standing");

    // A ringer withdraws the request, as one of release 0.1.0 does at its first message.
    word.fetch_and(!FENCE, Ordering::Relaxed);
    assert!(!may_sleep_without_limit(&ours));
    await_grace_period(&ours);

    // So many requests have come and gone that the next one gets the id of the confirmed one.
    word.fetch_sub(FENCE + (1 << 17), Ordering::Relaxed);
    assert!(!may_sleep_without_limit(&ours));
    await_grace_period(&ours);

    // The bit is set again when we next look, but a third process has only just set it.
    word.fetch_and(!FENCE, Ordering::Relaxed);
    assert!(!may_sleep_without_limit(&doorbell_over(&word)));
    assert!(!may_sleep_without_limit(&ours));
}
