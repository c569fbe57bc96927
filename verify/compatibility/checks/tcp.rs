//! A released endpoint and today's share a lane, whichever sends and whichever dials.

use crate::rig::{BOTH_WAYS, assert_contains};

#[test]
fn messages_pass_when_the_sender_dials() {
    for (sending, receiving) in BOTH_WAYS {
        let mut receiver = receiving.start("probe", &["tcp", "receiver"]);
        let address = receiver.wait_for_line("listening on ");
        sending.start("probe", &["tcp", "sender", &address]).succeed();
        assert_contains(&receiver.succeed(), "received 2000, then Closed\n");
    }
}

#[test]
fn messages_pass_when_the_receiver_dials() {
    for (sending, receiving) in BOTH_WAYS {
        let mut sender = sending.start("probe", &["tcp", "sender"]);
        let address = sender.wait_for_line("listening on ");
        let output = receiving.start("probe", &["tcp", "receiver", &address]).succeed();
        assert_eq!(output, "received 2000, then Closed\n");
        sender.succeed();
    }
}
