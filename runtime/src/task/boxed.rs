//! A `Box<dyn Bolt>` is a bolt.
//!
//! There is no impl for every `Box<B>`. It would conflict with a program's own impl for a box of its
//! bolt or of its subtrait of `Bolt`, which release 0.1 allows.

use super::{
    bolt::{Bolt, Flush},
    output::Output,
};
use crate::{Drain, Result, StateRegistry, Timestamp, Tuple};

macro_rules! forward_to_boxed {
    ($input:ty, $output:ty) => {
        type In = $input;
        type Out = $output;

        #[inline]
        fn execute(
            &mut self,
            input: <Self::In as Tuple>::View<'_>,
            out: &mut Output<Self::Out>,
        ) -> Result {
            (**self).execute(input, out)
        }

        fn tick(&mut self, out: &mut Output<Self::Out>) -> Result {
            (**self).tick(out)
        }

        fn wake(&mut self, out: &mut Output<Self::Out>) -> Result {
            (**self).wake(out)
        }

        fn watermark(
            &mut self,
            watermark: Timestamp,
            out: &mut Output<Self::Out>,
        ) -> Result<Timestamp> {
            (**self).watermark(watermark, out)
        }

        fn flush(&mut self, why: Drain, out: &mut Output<Self::Out>) -> Result<Flush> {
            (**self).flush(why, out)
        }

        fn finish(&mut self, why: Drain, out: &mut Output<Self::Out>) -> Result {
            (**self).finish(why, out)
        }

        fn save(&self) -> Result<Option<Vec<u8>>> {
            (**self).save()
        }

        fn restore(&mut self, state: &[u8]) -> Result {
            (**self).restore(state)
        }

        fn keyed_state(&mut self, states: &mut StateRegistry) {
            (**self).keyed_state(states);
        }

        fn prepare_checkpoint(&mut self, checkpoint: u64) -> Result {
            (**self).prepare_checkpoint(checkpoint)
        }

        fn commit_checkpoint(&mut self, checkpoint: u64) -> Result {
            (**self).commit_checkpoint(checkpoint)
        }

        fn recover(&mut self, checkpoint: u64) -> Result {
            (**self).recover(checkpoint)
        }

        fn close(&mut self) -> Result {
            (**self).close()
        }

        fn may_be_slow() -> bool {
            false
        }
    };
}

/// Lets a program choose a bolt while it runs.
#[deny(clippy::missing_trait_methods, reason = "a default would hide the boxed bolt's own method")]
impl<I: Tuple + ?Sized, O: Tuple + ?Sized> Bolt for Box<dyn Bolt<In = I, Out = O>> {
    forward_to_boxed!(I, O);
}

#[deny(clippy::missing_trait_methods, reason = "as above")]
impl<I: Tuple + ?Sized, O: Tuple + ?Sized> Bolt for Box<dyn Bolt<In = I, Out = O> + Send> {
    forward_to_boxed!(I, O);
}
