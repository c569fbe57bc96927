//! Plays each part of the stored conversation, so that the wire format cannot change unnoticed.

use std::{io::IoSlice, time::Instant};

use eyewall_ring::{
    Doorbell, Gone, Look,
    lane::{
        self, RecvError,
        mirror::{Feed, Tap},
    },
};

use crate::protocol::{Output, Protocol, Wire};
use crate::{address::Address, ids::Token, settings::Settings};

const SAMPLE: &str = include_str!("../../../tests/wire-v1.txt");
const TOKEN: Token = Token(1);

impl Wire for Vec<u8> {
    fn is_writable(&self, _: Token) -> bool {
        true
    }

    fn write(&mut self, _: Token, slices: &[IoSlice<'_>]) {
        for slice in slices {
            self.extend_from_slice(slice);
        }
    }
}

fn start(name: &str, seed: u8, now: Instant) -> Protocol {
    let settings =
        Settings { identity: "sample".into(), secret: "sesame".into(), ..Settings::new(name) };
    Protocol::new(&settings, [seed; 32], Default::default(), now)
}

/// Feeds `protocol` the other side's lines, and expects it to say its own.
fn play(protocol: &mut Protocol, now: Instant, mut user: impl FnMut()) {
    let mut said = Vec::new();
    for line in SAMPLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (sender, hex) = line.split_once(' ').unwrap();
        let hex = hex.replace(' ', "");
        let byte = |index| u8::from_str_radix(&hex[index..index + 2], 16).unwrap();
        let bytes: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect();
        if *sender != *protocol.config.name {
            protocol.handle_bytes(TOKEN, &bytes, now);
            user();
            continue;
        }
        while let Some(output) = protocol.poll_output() {
            if let Output::Send(_, bytes) = output {
                said.extend(bytes);
            }
        }
        if said.is_empty() {
            protocol.transmit(now, Look::Everything, &mut said);
        }
        assert_eq!(said.drain(..bytes.len().min(said.len())).as_slice(), bytes, "at {line}");
    }
    assert_eq!(said, []);
}

#[test]
fn the_dialler_keeps_to_the_sample() {
    let now = Instant::now();
    let peer = "b".into();
    let address = ([127, 0, 0, 1], 1).into();
    let mut protocol = start("a", 1, now);
    protocol.connect(&peer, Address::Numeric(address), now);
    protocol.handle_time(now);
    protocol.handle_resolved(TOKEN, address);
    protocol.handle_connected(TOKEN);

    let (mut writer, tap) = Tap::new(lane::Builder::new(256), &Doorbell::new()).unwrap();
    protocol.open_writer(&peer, 7, tap);
    let mut slot = writer.reserve(5).unwrap();
    slot.copy_from_slice(b"hello");
    slot.set_tag(9);
    slot.commit();
    writer.send(&Vec::from_iter(0..130)).unwrap();
    protocol.close();

    play(&mut protocol, now, || {});
    assert!(matches!(protocol.poll_close(true), Some(Ok(()))));
}

#[test]
fn the_listener_keeps_to_the_sample() {
    let now = Instant::now();
    let mut protocol = start("b", 2, now);
    protocol.handle_accepted(([127, 0, 0, 1], 1).into(), now);
    let (feed, mut reader) = Feed::new(lane::Builder::new(256), &Doorbell::new()).unwrap();
    protocol.open_reader(&"a".into(), 7, feed);

    let mut read = Vec::new();
    play(&mut protocol, now, || read.extend(reader.try_recv().map(|it| (it.tag(), it.to_vec()))));
    assert_eq!(read, [(9, b"hello".to_vec()), (0, Vec::from_iter(0..130))]);
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Gone(Gone::Closed));
    assert_eq!(protocol.linked, 0);
}
