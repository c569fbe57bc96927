//! What real sockets would not allow a test: thousands of peers, or a handshake step by step.

use std::time::Instant;

use super::link::ADDRESS;
use crate::{
    Event, MAX_PEERS, Refusal,
    address::Address,
    ids::Token,
    protocol::{Output, Protocol},
    settings::Settings,
};

/// Passes on what `from` has to send, and returns its last event.
fn relay(from: &mut Protocol, to: &mut Protocol, token: Token, now: Instant) -> Option<Event> {
    let outputs = std::iter::from_fn(|| from.poll_output());
    outputs.fold(None, |last, output| match output {
        Output::Send(_, bytes) => {
            to.handle_bytes(token, &bytes, now);
            last
        }
        Output::Event(event) => Some(event),
        _ => last,
    })
}

#[test]
fn the_peer_after_the_last_is_refused() {
    let now = Instant::now();
    let start = |name| Protocol::new(&Settings::new(name), [0; 32], Default::default(), now);
    let mut hub = start("hub".to_owned());
    for count in 0..=MAX_PEERS {
        let (mut peer, dialled) = (start(format!("peer {count}")), Token(1));
        peer.connect(&"hub".into(), Address::Numeric(ADDRESS), now);
        peer.handle_time(now);
        peer.handle_resolved(dialled, ADDRESS);
        peer.handle_connected(dialled);
        let accepted = hub.handle_accepted(ADDRESS, now);
        let outcome = (0..3).find_map(|_| {
            relay(&mut hub, &mut peer, dialled, now);
            relay(&mut peer, &mut hub, accepted, now)
        });
        match outcome {
            Some(Event::Connected { .. }) => assert!(count < MAX_PEERS),
            Some(Event::Refused { reason: Refusal::Busy, .. }) => assert_eq!(count, MAX_PEERS),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_handshake_that_a_renewal_overtakes_is_dropped() {
    let now = Instant::now();
    let start = |name| Protocol::new(&Settings::new(name), [0; 32], Default::default(), now);
    for renews in [false, true] {
        let (mut hub, mut peer, dialled) = (start("hub"), start("peer"), Token(1));
        peer.connect(&"hub".into(), Address::Numeric(ADDRESS), now);
        peer.handle_time(now);
        peer.handle_connected(dialled);
        let accepted = hub.handle_accepted(ADDRESS, now);
        relay(&mut peer, &mut hub, accepted, now);
        relay(&mut hub, &mut peer, dialled, now);
        if renews {
            hub.renew_incarnation(&"peer".into());
        }
        relay(&mut peer, &mut hub, accepted, now);
        assert_eq!((hub.linked, hub.connections.is_empty()), (usize::from(!renews), renews));
    }
}

#[test]
fn renewals_are_remembered_within_a_bound() {
    let mut hub = Protocol::new(&Settings::new("hub"), [0; 32], Default::default(), Instant::now());
    for count in (0..=2 * MAX_PEERS).rev() {
        hub.renew_incarnation(&format!("{count:04}").into());
    }
    assert_eq!(hub.config.renewed.len(), 2 * MAX_PEERS);
    assert_ne!(hub.config.incarnation_for("0000"), hub.config.incarnation);
}
