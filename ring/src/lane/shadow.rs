//! Lets loom see accesses to a lane's bytes.
//!
//! Loom's cells cannot back a `&[u8]`, so under loom each 8 bytes have a shadow cell, which a guard
//! holds for as long as it borrows those bytes. In a normal build all of this is empty.

pub(super) use imp::{Reading, Shadow, Writing};

#[cfg(not(eyewall_loom))]
mod imp {
    #[derive(Clone, Debug)]
    pub(crate) struct Shadow;
    #[derive(Debug)]
    pub(crate) struct Reading;
    #[derive(Debug)]
    pub(crate) struct Writing;

    impl Shadow {
        pub(crate) fn new(_capacity: usize) -> Self {
            Self
        }

        #[inline]
        pub(crate) fn read(&self, _offset: usize, _len: usize) -> Reading {
            Reading
        }

        #[inline]
        pub(crate) fn write(&self, _offset: usize, _len: usize) -> Writing {
            Writing
        }
    }

    impl Reading {
        #[inline]
        pub(crate) fn end(&mut self) {}
    }

    impl Writing {
        #[inline]
        pub(crate) fn end(&mut self) {}
    }
}

#[cfg(eyewall_loom)]
mod imp {
    use std::sync::Arc;

    use loom::cell::{ConstPtr, MutPtr, UnsafeCell};

    #[derive(Clone, Debug)]
    pub(crate) struct Shadow(Arc<[UnsafeCell<()>]>);
    #[derive(Debug)]
    pub(crate) struct Reading(Vec<ConstPtr<()>>);
    #[derive(Debug)]
    pub(crate) struct Writing(Vec<MutPtr<()>>);

    impl Shadow {
        pub(crate) fn new(capacity: usize) -> Self {
            Self((0..capacity / 8).map(|_| UnsafeCell::new(())).collect())
        }

        fn cells(&self, offset: usize, len: usize) -> &[UnsafeCell<()>] {
            &self.0[offset / 8..(offset + len).div_ceil(8)]
        }

        pub(crate) fn read(&self, offset: usize, len: usize) -> Reading {
            Reading(self.cells(offset, len).iter().map(UnsafeCell::get).collect())
        }

        pub(crate) fn write(&self, offset: usize, len: usize) -> Writing {
            Writing(self.cells(offset, len).iter().map(UnsafeCell::get_mut).collect())
        }
    }

    impl Reading {
        pub(crate) fn end(&mut self) {
            self.0.clear();
        }
    }

    impl Writing {
        pub(crate) fn end(&mut self) {
            self.0.clear();
        }
    }
}
