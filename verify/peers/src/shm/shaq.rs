//! shaq's single-producer queue: written in place, read in batches, and spinning on both sides.

use std::{fs::File, hint::spin_loop, num::NonZeroUsize, path::Path};

use ::shaq::spsc::{self, Consumer, Producer};

use super::{Transport, fill};
use crate::Result;

pub struct Shaq<const BUFFER: usize = { super::BUFFER }>;

impl<const BUFFER: usize, const WORDS: usize> Transport<WORDS> for Shaq<BUFFER> {
    type Writer = Producer<[u64; WORDS]>;
    type Reader = Consumer<[u64; WORDS]>;

    fn create(path: &Path) -> Result<Self::Writer> {
        let size = spsc::minimum_file_size::<[u64; WORDS]>(BUFFER / (8 * WORDS));
        // SAFETY: the file is new, and this is its only producer.
        Ok(unsafe { Producer::create(&File::create_new(path)?, size) }?)
    }

    fn open(path: &Path) -> Result<Self::Reader> {
        // SAFETY: `create` made it for this type, and this is its only consumer.
        Ok(unsafe { Consumer::join(&File::options().read(true).write(true).open(path)?) }?)
    }

    #[inline(always)]
    fn write(producer: &mut Self::Writer, first: u64, count: usize) -> Result {
        let (mut number, end) = (first, first + count as u64);
        loop {
            let mut batch = producer.write_batch();
            // SAFETY: each slot is filled before the batch is dropped, and a slot's old contents,
            // which are words of a file, are valid words.
            while let Some(slot) = unsafe { batch.try_as_mut().map(|slot| slot.assume_init_mut()) }
            {
                fill(slot, number);
                number += 1;
                if number == end {
                    return Ok(());
                }
            }
            spin_loop();
        }
    }

    #[inline(always)]
    fn read(consumer: &mut Self::Reader, mut each: impl FnMut(&[u64; WORDS])) -> Result {
        let most = NonZeroUsize::new(super::BUFFER / 4 / (8 * WORDS)).expect("a message fits");
        loop {
            if let Some(batch) = consumer.try_reserve_read_batch(most) {
                let (first, second) = batch.as_slices();
                first.iter().for_each(&mut each);
                second.iter().for_each(each);
                return Ok(());
            }
            spin_loop();
        }
    }
}
