//! The stages of a ring and their order, checked as each is added.

use std::{fmt, ptr, sync::Arc};

use super::{
    BuildError, Consumer, ConsumerCore, Exclusive, Producer, ProducerCore, Producers, Ring, Single,
    Slots, Stage, consumer_core::Role, cursor::Cursor, sequencer::Sequencer,
};

/// A ring that has not started, to which stages are added. Every stage sees every event.
///
/// ```
/// use eyewall_ring::disruptor::{BuildError, Builder};
///
/// let mut graph = Builder::new(64).single_producer(|| 0_u64)?;
/// let left = graph.consumer(&[])?;
/// let right = graph.consumer(&[])?;
///
/// // It would change events that `right` is still reading.
/// let refused = graph.consumer_mut(&[left.stage()]);
/// assert_eq!(refused.unwrap_err(), BuildError::Unordered { other: 1 });
///
/// let last = graph.consumer_mut(&[left.stage(), right.stage()])?;
/// let (producer, ring) = graph.start()?;
/// # Ok::<(), BuildError>(())
/// ```
pub struct Graph<T, P: Producers = Single> {
    producer: Producer<T, P>,
    sequencer: Arc<Sequencer>,
    nodes: Vec<Node>,
}

#[derive(Debug)]
struct Node {
    cursor: Arc<Cursor>,
    /// The indexes of the nodes that this one follows directly. They are all below its own.
    dependencies: Vec<usize>,
    exclusive: bool,
}

impl<T, P: Producers> Graph<T, P> {
    pub(super) fn new(sequencer: Arc<Sequencer>, slots: Slots<T>) -> Self {
        let producer = Producer::new(ProducerCore::new(sequencer.clone()), slots);
        Self { producer, sequencer, nodes: Vec::new() }
    }

    /// Adds a stage that reads each event once all of `after` have finished with it. With none, it
    /// follows the producers.
    ///
    /// # Errors
    ///
    /// If it would not come after every `&mut` stage so far, or one of `after` is not in this graph.
    pub fn consumer(&mut self, after: &[Stage<'_>]) -> Result<Consumer<T>, BuildError>
    where
        T: Sync,
    {
        self.add(after, false)
    }

    /// Like [`consumer`](Self::consumer), for a stage that may change the events.
    ///
    /// # Errors
    ///
    /// If it would not come after every stage so far, or one of `after` is not in this graph.
    pub fn consumer_mut(
        &mut self,
        after: &[Stage<'_>],
    ) -> Result<Consumer<T, Exclusive>, BuildError> {
        self.add(after, true)
    }

    /// Completes the graph, and returns its producer and the ring that runs its threads.
    ///
    /// # Errors
    ///
    /// If there is no stage.
    pub fn start(self) -> Result<(Producer<T, P>, Ring<T>), BuildError> {
        let Self { producer, sequencer, nodes } = self;
        if nodes.is_empty() {
            return Err(BuildError::NoStage);
        }
        let last_exclusive = nodes.into_iter().rfind(|node| node.exclusive).map(|node| node.cursor);
        let ring = Ring::new(sequencer, producer.0.slots.clone(), last_exclusive);
        Ok((producer, ring))
    }

    fn add<A>(
        &mut self,
        after: &[Stage<'_>],
        exclusive: bool,
    ) -> Result<Consumer<T, A>, BuildError> {
        let mut dependencies = Vec::new();
        for stage in after {
            let index = self.nodes.iter().position(|node| ptr::eq(&*node.cursor, stage.0));
            dependencies.push(index.ok_or(BuildError::ForeignStage)?);
        }
        self.check_order(&dependencies, exclusive)?;

        let head = &self.sequencer.head;
        let cursor = Arc::new(Cursor::new(head.sequence.peek(), head.wait));
        let cursors: Box<_> =
            dependencies.iter().map(|&node| self.nodes[node].cursor.clone()).collect();
        self.sequencer.registry.add_stage(cursor.clone(), &cursors);
        self.nodes.push(Node { cursor: cursor.clone(), dependencies, exclusive });
        let core = ConsumerCore::new(self.sequencer.clone(), cursor, cursors, Role::Stage);
        Ok(Consumer::new(core, self.producer.0.slots.clone()))
    }

    /// Refuses a new stage that would run at the same time as another, if either has `&mut` access.
    ///
    /// A stage can follow only stages that were added before it. So the new stage runs at the same
    /// time as exactly those earlier stages that it does not follow, directly or indirectly.
    fn check_order(&self, dependencies: &[usize], exclusive: bool) -> Result<(), BuildError> {
        let mut followed = vec![false; self.nodes.len()];
        for &dependency in dependencies {
            followed[dependency] = true;
        }
        for (other, node) in self.nodes.iter().enumerate().rev() {
            if followed[other] {
                for &dependency in &node.dependencies {
                    followed[dependency] = true;
                }
            } else if exclusive || node.exclusive {
                return Err(BuildError::Unordered { other });
            }
        }
        Ok(())
    }
}

impl<T, P: Producers> fmt::Debug for Graph<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("stages", &self.nodes.len()).finish_non_exhaustive()
    }
}
