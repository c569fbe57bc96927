//! One turn of sending: finding the lanes that the application has used, and writing their frames.

use std::time::{Duration, Instant};

use eyewall_ring::Look;

use super::{output::Wire, peer::Turn, state::Protocol};
use crate::ids::Direction;

/// The least share of the transfer limit, in bytes.
const MIN_WINDOW: usize = 1024;
/// How long an acknowledgement is held back if no writer can be waiting for it. At light load that
/// saves a wake-up on each side for each message.
const ACK_DELAY: Duration = Duration::from_millis(10);

impl Protocol {
    /// Writes at most one batch to each connection. Returns whether there may be more to do at once.
    /// Every output must have been handled first.
    pub(crate) fn transmit(&mut self, now: Instant, look: Look, wire: &mut impl Wire) -> bool {
        let mut is_busy = self.observe_lanes(look);
        // Most sessions are idle, and a lane's capacity bounds each, so they do not share the limit.
        let shares = if self.config.role.session().is_some() { 1 } else { self.linked.max(1) };
        let window = (self.config.transfer_limit / shares).max(MIN_WINDOW);
        let mut turn = Turn {
            now,
            window,
            is_closing: self.is_closing,
            batch: &mut self.batch,
            watcher: &mut self.watcher,
            counters: &self.outputs.counters,
        };
        self.active.retain(|name| {
            let Some(peer) = self.peers.get_mut(name) else { return false };
            is_busy |= peer.transmit(&mut turn, wire);
            if !peer.has_ack_timer && peer.lanes.inbound.has_delayed() {
                peer.has_ack_timer = true;
                self.ack_timers.push_back((now + ACK_DELAY, name.clone()));
            }
            peer.stays_active(&turn)
        });
        is_busy
    }

    /// Activates the peers whose lanes have changed, and returns whether there were any.
    fn observe_lanes(&mut self, look: Look) -> bool {
        self.watcher.poll(look, |key, look| {
            let peer = self.peers.get_mut(&key.peer).expect("a peer with lanes is kept");
            match key.direction {
                Direction::In => peer.lanes.inbound.observe(key.lane, look),
                Direction::Out => peer.lanes.outbound.observe(key.lane, look),
            }
        });
        let mut has_changed = false;
        while let Some(key) = self.watcher.next_changed() {
            has_changed = true;
            let peer = self.peers.get_mut(&key.peer).expect("a peer with lanes is kept");
            if key.direction == Direction::In {
                let inbound = &mut peer.lanes.inbound;
                inbound.schedule(key.lane, &mut self.watcher);
                if peer.link.is_none() && self.departed.get(&key.peer).is_some() {
                    inbound.remove_if_left(key.lane, &mut self.watcher, &mut self.outputs);
                }
            }
            peer.activate(&mut self.active);
        }
        has_changed
    }
}
