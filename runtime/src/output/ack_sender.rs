//! The bolt's side of acking: it folds the acks of one tree, and sends them to the tree's spout.

use super::{error::EmitError, lanes::OutLanes, target::Target};
use crate::record::{AckKind, Edge};

/// No root has this id.
pub(super) const NO_ROOT: u64 = 0;

pub(super) struct AckSender {
    /// The ack lane of each upstream spout task, indexed by the task's id.
    lane_of: Vec<Option<u16>>,
    /// The XOR of consecutive acks for one root, which has not been sent yet.
    folded: Edge,
}

impl AckSender {
    pub(super) fn new(lane_of: Vec<Option<u16>>) -> Self {
        Self { lane_of, folded: Edge::empty(NO_ROOT) }
    }

    /// Acks an edge, or reports a new one.
    #[inline(always)]
    pub(super) fn fold(&mut self, lanes: &mut OutLanes, edge: Edge) {
        self.switch_to(lanes, edge.root);
        self.folded.xor ^= edge.xor;
    }

    /// Sends what is folded, unless it is for `root`. This is done before each tuple is executed,
    /// so that a finished tree never waits for a slow call.
    #[inline(always)]
    pub(super) fn switch_to(&mut self, lanes: &mut OutLanes, root: u64) {
        if self.folded.root != root {
            let folded = std::mem::replace(&mut self.folded, Edge::empty(root));
            if folded.xor != 0 {
                self.send(lanes, AckKind::Xor, folded);
            }
        }
    }

    #[inline(never)]
    pub(super) fn send(&self, lanes: &mut OutLanes, kind: AckKind, edge: Edge) {
        let Some(&Some(lane)) = self.lane_of.get(edge.spout_task() as usize) else {
            let cause = "a tuple's root belongs to no spout upstream";
            return lanes.defer_error(EmitError::Task(cause.into()));
        };
        lanes.send(Target::new(lane, kind as u32), Edge::SIZE, move |bytes: &mut [u8]| {
            edge.write(bytes);
            Ok(())
        });
    }

    pub(super) fn flush(&mut self, lanes: &mut OutLanes) {
        self.switch_to(lanes, NO_ROOT);
        lanes.flush_ack_lanes();
    }
}
