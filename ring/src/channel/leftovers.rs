//! The values that are still in a channel when both its ends have gone.

use std::mem::MaybeUninit;

use crate::disruptor::{Consumer, Exclusive, Slots, UnreadCursor};

/// Drops those values. Each end holds a reference to it, and releases that after leaving the ring.
pub(super) struct Leftovers<T> {
    unread: UnreadCursor,
    slots: Slots<MaybeUninit<T>>,
}

impl<T> Leftovers<T> {
    pub(super) fn of(consumer: &Consumer<MaybeUninit<T>, Exclusive>) -> Self {
        Self { unread: consumer.core.unread_cursor(), slots: consumer.slots.clone() }
    }

    fn drop_values(&mut self) {
        while let Some(position) = self.unread.next_unread() {
            // SAFETY: both ends have gone. A sender wrote this slot and published it, it was never
            // received, and the cursor has already moved past it.
            unsafe { self.slots.get_mut(position, 1)[0].assume_init_drop() }
        }
    }
}

impl<T> Drop for Leftovers<T> {
    fn drop(&mut self) {
        /// Drops the remaining values if a value's destructor panics.
        struct Rest<'a, T>(&'a mut Leftovers<T>);

        impl<T> Drop for Rest<'_, T> {
            fn drop(&mut self) {
                self.0.drop_values();
            }
        }

        if std::mem::needs_drop::<T>() {
            Rest(self).0.drop_values();
        }
    }
}
