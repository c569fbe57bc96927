//! What must not compile. Each case differs in one line from the one before it, which must.
//!
//! # A value that is not `Send` stays on its thread
//!
//! ```
//! let value = std::sync::Arc::new(0);
//! let (mut sender, _receiver) = eyewall_ring::channel::bounded(4).unwrap();
//! sender.send(value).unwrap();
//! std::thread::spawn(move || drop(sender));
//! ```
//! ```compile_fail,E0277
//! let value = std::rc::Rc::new(0);
//! let (mut sender, _receiver) = eyewall_ring::channel::bounded(4).unwrap();
//! sender.send(value).unwrap();
//! std::thread::spawn(move || drop(sender));
//! ```
//! ```
//! let (_, receiver) = eyewall_ring::channel::bounded::<std::sync::Arc<u8>>(4).unwrap();
//! std::thread::spawn(move || drop(receiver));
//! ```
//! ```compile_fail,E0277
//! let (_, receiver) = eyewall_ring::channel::bounded::<std::rc::Rc<u8>>(4).unwrap();
//! std::thread::spawn(move || drop(receiver));
//! ```
//!
//! # A `Cell` reaches only stages that have it to themselves
//!
//! ```
//! let builder = eyewall_ring::disruptor::Builder::new(4);
//! let mut graph = builder.single_producer(|| std::cell::Cell::new(0)).unwrap();
//! let _stage = graph.consumer_mut(&[]);
//! ```
//! ```compile_fail,E0277
//! let builder = eyewall_ring::disruptor::Builder::new(4);
//! let mut graph = builder.single_producer(|| std::cell::Cell::new(0)).unwrap();
//! let _stage = graph.consumer(&[]);
//! ```
//! ```
//! type Event = u8;
//! fn join(ring: eyewall_ring::disruptor::Ring<Event>) { let _ = ring.reader(); }
//! ```
//! ```compile_fail,E0277
//! type Event = std::cell::Cell<u8>;
//! fn join(ring: eyewall_ring::disruptor::Ring<Event>) { let _ = ring.reader(); }
//! ```
//!
//! # Nor can a guard share one between threads
//!
//! ```
//! use eyewall_ring::disruptor::*;
//! fn share(batch: &Batch<u8, Exclusive>) -> impl Send { batch }
//! ```
//! ```compile_fail,E0277
//! use eyewall_ring::disruptor::*;
//! fn share(batch: &Batch<std::cell::Cell<u8>, Exclusive>) -> impl Send { batch }
//! ```
//! ```
//! fn share(slot: &eyewall_ring::disruptor::Slot<u8>) -> impl Send { slot }
//! ```
//! ```compile_fail,E0277
//! fn share(slot: &eyewall_ring::disruptor::Slot<std::cell::Cell<u8>>) -> impl Send { slot }
//! ```
//!
//! # A borrow ends with its guard
//!
//! ```
//! fn write(mut slot: eyewall_ring::disruptor::Slot<u8>) {
//!     let event = &mut *slot;
//!     *event = 1; slot.publish();
//! }
//! ```
//! ```compile_fail,E0505
//! fn write(mut slot: eyewall_ring::disruptor::Slot<u8>) {
//!     let event = &mut *slot;
//!     slot.publish(); *event = 1;
//! }
//! ```
//! ```
//! fn write(mut claim: eyewall_ring::disruptor::Claim<u8>) {
//!     let event = claim.iter_mut().next().unwrap();
//!     *event = 1; claim.publish();
//! }
//! ```
//! ```compile_fail,E0505
//! fn write(mut claim: eyewall_ring::disruptor::Claim<u8>) {
//!     let event = claim.iter_mut().next().unwrap();
//!     claim.publish(); *event = 1;
//! }
//! ```
//! ```
//! fn read(batch: eyewall_ring::disruptor::Batch<u8>) {
//!     let event = &batch[0];
//!     println!("{event}"); batch.consume();
//! }
//! ```
//! ```compile_fail,E0505
//! fn read(batch: eyewall_ring::disruptor::Batch<u8>) {
//!     let event = &batch[0];
//!     batch.consume(); println!("{event}");
//! }
//! ```
//!
//! # A handler cannot keep an event
//!
//! ```
//! use eyewall_ring::disruptor::*;
//! fn run(mut ring: Ring<u8>, consumer: Consumer<u8>) {
//!     let mut kept = Vec::new();
//!     let _ = ring.spawn("keep", consumer, move |event, _, _| Ok(kept.push(*event)));
//! }
//! ```
//! ```compile_fail,E0521
//! use eyewall_ring::disruptor::*;
//! fn run(mut ring: Ring<u8>, consumer: Consumer<u8>) {
//!     let mut kept = Vec::new();
//!     let _ = ring.spawn("keep", consumer, move |event, _, _| Ok(kept.push(event)));
//! }
//! ```
//!
//! # A shared stage cannot write
//!
//! ```
//! use eyewall_ring::disruptor::*;
//! fn write(mut batch: Batch<u8, Exclusive>) { batch[0] = 1; }
//! ```
//! ```compile_fail,E0594
//! use eyewall_ring::disruptor::*;
//! fn write(mut batch: Batch<u8, Shared>) { batch[0] = 1; }
//! ```
//!
//! # A single producer stays single
//!
//! ```
//! use eyewall_ring::disruptor::*;
//! fn twin(producer: Producer<u8, Multi>) { let _ = producer.clone(); }
//! ```
//! ```compile_fail,E0599
//! use eyewall_ring::disruptor::*;
//! fn twin(producer: Producer<u8, Single>) { let _ = producer.clone(); }
//! ```
//!
//! # A ring of long borrows cannot be given a short one
//!
//! ```
//! use eyewall_ring::channel::Sender;
//! fn shorten<'a>(sender: Sender<&'a u8>) -> Sender<&'a u8> { sender }
//! ```
//! ```compile_fail
//! use eyewall_ring::channel::Sender;
//! fn shorten<'a>(sender: Sender<&'static u8>) -> Sender<&'a u8> { sender }
//! ```
//!
//! # A value that is left in a channel cannot outlive what it borrows
//!
//! ```
//! let text = String::new(); let mut ends;
//! ends = eyewall_ring::channel::bounded(4).unwrap();
//! ends.0.send(&text).unwrap();
//! ```
//! ```compile_fail,E0597
//! let mut ends; let text = String::new();
//! ends = eyewall_ring::channel::bounded(4).unwrap();
//! ends.0.send(&text).unwrap();
//! ```
