//! An executor's streams, and the emitter that they share.

use std::any::Any;

use super::{Emitter, Router};
use crate::{Emit, Port, Tuple};

pub(crate) struct Outlet<T: Tuple + ?Sized> {
    pub(crate) emitter: Emitter,
    default: Router<T>,
    /// Each port's name and `Router`.
    pub(crate) ports: Vec<(&'static str, Box<dyn Any>)>,
}

impl<T: Tuple + ?Sized> Outlet<T> {
    pub(crate) fn new(
        emitter: Emitter,
        default: Router<T>,
        ports: Vec<(&'static str, Box<dyn Any>)>,
    ) -> Self {
        Self { emitter, default, ports }
    }

    #[inline(always)]
    pub(crate) fn emit(&mut self, tuple: &T::View<'_>) {
        self.default.emit(&mut self.emitter, tuple);
    }

    #[inline]
    pub(crate) fn begin(&mut self) -> Emit<'_, T> {
        Emit::new(&mut self.emitter, Some(&mut self.default))
    }

    #[inline]
    pub(crate) fn to<U: Tuple + ?Sized>(&mut self, port: Port<U>) -> Emit<'_, U> {
        let router = self.ports.iter_mut().find(|(name, _)| *name == port.name);
        let router = router.and_then(|(_, router)| router.downcast_mut());
        if router.is_none() {
            let (name, schema) = (port.name, U::schema());
            self.emitter.refuse(format!(
                "no stream {name:?} of {schema} was declared; use `Declarer::port`"
            ));
        }
        Emit::new(&mut self.emitter, router)
    }
}
