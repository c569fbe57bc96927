//! A bolt executor's way back to the spouts.

use super::{Edge, Notice, Outbox, envelope::task_of, outbox::Fault};

/// No root has this id.
const NONE: Edge = Edge { root: 0, xor: 0 };

pub(super) struct Acks {
    /// The ack lane for each spout task that is upstream, by its id.
    lane_of: Vec<Option<u32>>,
    lanes: Vec<u32>,
    /// Acks for one root that came in a row, and are not sent yet.
    folded: Edge,
}

impl Acks {
    pub(super) fn new(lane_of: Vec<Option<u32>>) -> Self {
        let mut lanes: Vec<_> = lane_of.iter().copied().flatten().collect();
        lanes.dedup();
        Self { lane_of, lanes, folded: NONE }
    }

    #[inline(always)]
    pub(super) fn xor(&mut self, outbox: &mut Outbox, edge: Edge) {
        self.turn_to(outbox, edge.root);
        self.folded.xor ^= edge.xor;
    }

    /// Sends what is folded unless it is for `root`. Done before each tuple is executed, so that a
    /// finished tree never waits for a slow call.
    #[inline(always)]
    pub(super) fn turn_to(&mut self, outbox: &mut Outbox, root: u64) {
        if self.folded.root != root {
            let folded = std::mem::replace(&mut self.folded, Edge { root, xor: 0 });
            if folded.xor != 0 {
                self.send(outbox, Notice::Xor, folded);
            }
        }
    }

    #[inline(never)]
    pub(super) fn send(&self, outbox: &mut Outbox, notice: Notice, edge: Edge) {
        match self.lane_of.get(task_of(edge.root) as usize) {
            Some(&Some(lane)) => {
                outbox.send(lane as usize, notice as u32, Edge::SIZE, move |bytes| {
                    edge.write(bytes);
                    Ok(())
                });
            }
            _ => outbox.remember(Fault::Task("a tuple's root is of no spout upstream".into())),
        }
    }

    pub(super) fn flush(&mut self, outbox: &mut Outbox) {
        self.turn_to(outbox, NONE.root);
        self.lanes.iter().for_each(|&lane| outbox.flush_lane(lane as usize));
    }
}
