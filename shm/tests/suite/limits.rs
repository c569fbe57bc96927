//! The limits that the other tests do not reach: each works, and one more is refused.

use eyewall_ring::lane;
use eyewall_shm::{Builder, Error, LaneSpec, Mesh};

#[test]
fn a_types_name_has_up_to_208_bytes() {
    let named = |len| Builder::one_to_one().capacity(64).type_name("x".repeat(len));
    let channel = named(208).anonymous::<u8>().unwrap();
    named(208).adopt::<u8>(channel.descriptor().unwrap()).unwrap();
    assert!(matches!(named(209).anonymous::<u8>(), Err(Error::OutOfRange { max: 208, .. })));
}

#[test]
fn a_broadcast_reaches_256_receivers_and_no_more() {
    let channel = Builder::one_to_many(256).capacity(64).anonymous::<u8>().unwrap();
    let receivers: Vec<_> = (0..256).map(|_| channel.receiver().unwrap()).collect();
    assert!(matches!(channel.receiver(), Err(Error::Taken { limit: 256, .. })));
    channel.sender().unwrap().send(&7).unwrap();
    receivers.into_iter().for_each(|mut receiver| assert_eq!(*receiver.try_recv().unwrap(), 7));
}

#[test]
fn a_lane_outside_its_sizes_is_refused() {
    for capacity in [32, 2 << 30] {
        let refused = Builder::one_to_one().capacity(capacity).anonymous::<u8>();
        assert!(matches!(refused, Err(Error::Capacity(_))));
    }
}

#[test]
#[ignore = "takes 1 GiB"]
fn the_largest_lane_carries_the_largest_message() {
    let channel = Builder::one_to_one().capacity(1 << 30).anonymous::<[u8]>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    for mark in 1..4 {
        let mut slot = sender.try_reserve((1 << 29) - 16).unwrap();
        *slot.last_mut().unwrap() = mark;
        slot.publish();
        assert_eq!(receiver.try_recv().unwrap()[(1 << 29) - 17], mark);
    }
}

#[test]
#[ignore = "takes 1 GiB"]
fn the_last_lane_of_the_largest_mesh_works() {
    let mesh = Mesh::create(65_536, &vec![LaneSpec::new(64, 65_535, 0); 1 << 20]).unwrap();
    let (last, settings) = ((1 << 20) - 1, lane::Builder::new(64));
    mesh.writer(last, &settings).unwrap().send(b"last").unwrap();
    assert_eq!(*mesh.reader(last, &settings).unwrap().try_recv().unwrap(), *b"last");
}
