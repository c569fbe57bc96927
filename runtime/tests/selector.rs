//! One selector waits on ends of all three transports. This is the only crate that has them all.

use std::{thread, time::Duration};

use eyewall_ring::lane;
use eyewall_shm::Selector;

const TIMEOUT: Duration = Duration::from_secs(60);

#[test]
fn one_selector_waits_on_a_channel_a_local_lane_and_a_network_lane() {
    let settings = lane::Builder::new(4096);
    let channel = eyewall_shm::Builder::one_to_one().capacity(4096).anonymous::<[u8]>().unwrap();
    let (mut sender, mut from_shm) = (channel.sender().unwrap(), channel.receiver().unwrap());
    let (mut local_writer, mut from_ring) = settings.clone().build().unwrap();
    let [left, right] =
        ["left", "right"].map(|name| eyewall_net::Builder::new(name).bind().unwrap());
    left.connect("right", right.local_addr()).unwrap();
    let mut remote_writer = left.writer("right", 1, settings.clone()).unwrap();
    let mut from_net = right.reader("left", 1, settings).unwrap();

    let mut selector = Selector::new().unwrap();
    for which in [2, 0, 1, 2, 1, 0] {
        assert_eq!(selector.try_wait(&mut [&mut from_shm, &mut from_ring, &mut from_net]), None);
        let chosen = thread::scope(|scope| {
            scope.spawn(|| match which {
                0 => sender.send(b"shm").unwrap(),
                1 => local_writer.send(b"ring").unwrap(),
                _ => remote_writer.send(b"net").unwrap(),
            });
            selector.wait_timeout(&mut [&mut from_shm, &mut from_ring, &mut from_net], TIMEOUT)
        });
        assert_eq!(chosen, Some(which));
        match which {
            0 => assert_eq!(&*from_shm.try_recv().unwrap(), b"shm"),
            1 => assert_eq!(&*from_ring.try_recv().unwrap(), b"ring"),
            _ => assert_eq!(&*from_net.try_recv().unwrap(), b"net"),
        }
    }
}
