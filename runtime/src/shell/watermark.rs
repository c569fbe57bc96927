//! Keeps a shell bolt's watermark behind the tuples that its child still has.

use crate::Timestamp;

pub(super) struct WatermarkHold {
    passed_on: Timestamp,
    /// The next watermark to pass on. Later ones are not noted until it has gone.
    waiting: Option<Waiting>,
}

struct Waiting {
    watermark: Timestamp,
    /// The inputs with lower ids came before it.
    next_id: u64,
}

impl WatermarkHold {
    pub(super) fn new() -> Self {
        Self { passed_on: Timestamp::MIN, waiting: None }
    }

    /// Returns the watermark to pass on, when that of the input is `watermark`. `oldest_id` is that
    /// of the oldest input that the child has yet to finish, and every id so far is below `next_id`.
    pub(super) fn advance(
        &mut self,
        watermark: Timestamp,
        oldest_id: Option<u64>,
        next_id: u64,
    ) -> Timestamp {
        let Some(oldest_id) = oldest_id else {
            *self = Self { passed_on: watermark, waiting: None };
            return watermark;
        };
        if let Some(waiting) = self.waiting.take_if(|waiting| waiting.next_id <= oldest_id) {
            self.passed_on = waiting.watermark;
        }
        if self.waiting.is_none() && watermark > self.passed_on {
            self.waiting = Some(Waiting { watermark, next_id });
        }
        self.passed_on
    }
}

#[test]
fn a_watermark_waits_only_for_the_inputs_that_came_before_it() {
    let mut hold = WatermarkHold::new();
    assert_eq!(hold.advance(10, None, 2), 10);
    assert_eq!(hold.advance(20, Some(2), 6), 10);
    assert_eq!(hold.advance(30, Some(4), 8), 10);
    assert_eq!(hold.advance(30, Some(6), 10), 20);
    assert_eq!(hold.advance(40, Some(10), 12), 30);
    assert_eq!(hold.advance(40, None, 12), 40);
}
