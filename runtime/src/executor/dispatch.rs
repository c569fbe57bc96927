//! A bolt's innermost loop.

use eyewall_ring::lane::Reader;

use super::{
    Edge, Post, Tag,
    gauges::{CallGauge, Gauge},
};
use crate::{Bolt, Output, Result, Tuple};

/// The tuples that follow one that was just executed, and have its tag. So they have its sender, its
/// task and its input too, and none of those is looked up or noted again.
pub(super) struct Run<'a> {
    pub(super) tag: Tag,
    pub(super) post: &'a Post,
    pub(super) executed: &'a Gauge,
    pub(super) call: &'a CallGauge,
}

impl Run<'_> {
    /// Executes up to `most` of them, and says how many.
    #[inline(always)]
    pub(super) fn execute<B: Bolt>(
        self,
        bolt: &mut B,
        lane: &mut Reader,
        out: &mut Output<B::Out>,
        most: u32,
    ) -> Result<u32> {
        match self.tag {
            tag if lane.next_tag() != Some(tag.0) => Ok(0),
            tag if tag.is_untracked() => self.execute_with::<B, 0>(bolt, lane, out, most),
            tag if tag.has_one_root() => self.execute_with::<B, 1>(bolt, lane, out, most),
            _ => Ok(0),
        }
    }

    /// Out of line, so that the bolt's code has the registers to itself.
    #[inline(never)]
    fn execute_with<B: Bolt, const ROOTS: usize>(
        self,
        bolt: &mut B,
        lane: &mut Reader,
        out: &mut Output<B::Out>,
        most: u32,
    ) -> Result<u32> {
        let mut count = 0;
        while count < most
            && !self.post.is_raised()
            && let Some(message) = lane.take_tagged(self.tag.0)
        {
            let Some((edges, tuple)) = message.split_at_checked(ROOTS * Edge::SIZE) else {
                // The executor's own loop reports it.
                message.keep();
                break;
            };
            self.call.again();
            out.emitter().begin_input(edges.as_chunks().0);
            bolt.execute(B::In::read(tuple)?, out)?;
            self.executed.add(1);
            if ROOTS > 0 {
                out.emitter().end_input();
            }
            count += 1;
        }
        Ok(count)
    }
}
