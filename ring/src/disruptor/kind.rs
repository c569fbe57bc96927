//! The types that say how many producers a ring has, and what a stage may do to an event.

/// How many producers a ring has: [`Single`] or [`Multi`]. It is sealed.
pub trait Producers: sealed::Producers + Send + Sync + 'static {}

/// One producer, which publishes with plain stores. It cannot be cloned.
#[derive(Debug)]
pub enum Single {}

/// Any number of producers, made by cloning. Each claim is one compare-and-swap, or a plain
/// store while only one producer exists.
#[derive(Debug)]
pub enum Multi {}

/// A stage that sees `&T`, and may run at the same time as other such stages.
#[derive(Debug)]
pub enum Shared {}

/// A stage that sees `&mut T`, and so comes before or after every other stage.
#[derive(Debug)]
pub enum Exclusive {}

impl Producers for Single {}
impl Producers for Multi {}

mod sealed {
    pub trait Producers {
        #[doc(hidden)]
        const MULTI: bool;
    }

    impl Producers for super::Single {
        const MULTI: bool = false;
    }

    impl Producers for super::Multi {
        const MULTI: bool = true;
    }
}
