//! What travels between the traders, the exchange and the ticker.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The exchange rejects an order for more shares than this, or at a higher price.
pub const MAX_SHARES: u64 = 90;
pub const MAX_PRICE: u64 = 10_000;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(C)]
pub struct OrderId {
    pub trader: u64,
    /// Each trader numbers its orders from 0.
    pub number: u64,
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Order {
    pub id: OrderId,
    pub price: u64,
    /// It is positive to buy, and negative to sell.
    pub shares: i64,
}

impl Order {
    pub fn is_within_limits(&self) -> bool {
        (1..=MAX_SHARES).contains(&self.shares.unsigned_abs()) && self.price <= MAX_PRICE
    }
}

/// The reply to an order. If neither number is above 0, the order was rejected.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Receipt {
    pub id: OrderId,
    pub filled: u64,
    pub resting: u64,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Fill {
    pub buyer: OrderId,
    pub seller: OrderId,
    pub price: u64,
    pub shares: u64,
}
