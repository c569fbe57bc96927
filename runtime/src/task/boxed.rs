//! A boxed bolt is a bolt.

use super::{
    bolt::{Bolt, Flush},
    output::Output,
};
use crate::{Drain, KeyedStates, Result, Timestamp, Tuple};

/// Lets a program choose a bolt while it runs, as a `Box<dyn Bolt<In = A, Out = B>>`.
#[deny(clippy::missing_trait_methods, reason = "a default would hide the boxed bolt's own method")]
impl<B: Bolt + ?Sized> Bolt for Box<B> {
    type In = B::In;
    type Out = B::Out;

    #[inline]
    fn execute(&mut self, input: <B::In as Tuple>::View<'_>, out: &mut Output<B::Out>) -> Result {
        B::execute(self, input, out)
    }

    fn tick(&mut self, out: &mut Output<B::Out>) -> Result {
        B::tick(self, out)
    }

    fn wake(&mut self, out: &mut Output<B::Out>) -> Result {
        B::wake(self, out)
    }

    fn watermark(&mut self, watermark: Timestamp, out: &mut Output<B::Out>) -> Result<Timestamp> {
        B::watermark(self, watermark, out)
    }

    fn flush(&mut self, why: Drain, out: &mut Output<B::Out>) -> Result<Flush> {
        B::flush(self, why, out)
    }

    fn finish(&mut self, why: Drain, out: &mut Output<B::Out>) -> Result {
        B::finish(self, why, out)
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        B::save(self)
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        B::restore(self, state)
    }

    fn keyed_state(&mut self, states: &mut KeyedStates) {
        B::keyed_state(self, states);
    }

    fn prepare_checkpoint(&mut self, checkpoint: u64) -> Result {
        B::prepare_checkpoint(self, checkpoint)
    }

    fn commit_checkpoint(&mut self, checkpoint: u64) -> Result {
        B::commit_checkpoint(self, checkpoint)
    }

    fn recover(&mut self, checkpoint: u64) -> Result {
        B::recover(self, checkpoint)
    }

    fn close(&mut self) -> Result {
        B::close(self)
    }
}
