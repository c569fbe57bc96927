//! Builds an executor's output streams from its writers and the plan, and ends its steps.

use std::{any::Any, time::Instant};

use super::{code::ExecutorParts, context::ExecutorContext};
use crate::{
    Tuple,
    graph::LATE_STREAM,
    ids::ExecutorId,
    metrics::Waiting,
    output::{
        ACK_RANK, Emitter, EmitterConfig, LatenessJudge, OutLane, OutLanes, PackedLane, Packer,
        Router, Streams, Subscriber, SubscriberExecutor, TimestampFn,
    },
    protocol::Report,
    scheduler::Step,
};

/// How much an executor may set aside before an emit waits. A bolt with a thread of its own
/// waits at once, unless it may have a snapshot to attend to.
const OVERFLOW_BYTES: usize = 64 << 10;

/// Takes the writers out of `parts`.
pub(super) fn build<T: Tuple + ?Sized>(parts: &mut ExecutorParts<'_>) -> Streams<T> {
    let receivers: Vec<_> = parts.lanes.writers.iter().map(|(to, _)| *to).collect();
    let mut emitter = build_emitter(parts);
    let context = &parts.context;
    let component = context.component();
    let code = &parts.code[context.executor().component];
    let make_router = |stream: usize, emitter: &mut Emitter| {
        code.routers[stream](subscribers(parts, stream, &receivers), emitter)
    };
    let mut make_typed_router = |stream| {
        let router: Box<dyn Any> = make_router(stream, &mut emitter);
        *router.downcast::<Router<T>>().expect("the stream has the type of the default one")
    };

    let mut default = make_typed_router(0);
    let mut late_stream = None;
    if let Some((timestamp, disorder)) = code.timestamp.as_ref().zip(component.time.disorder) {
        late_stream = component.outputs.iter().position(|output| output.name == LATE_STREAM);
        let late = late_stream.expect("timestamps come with a late stream");
        let timestamp: &TimestampFn<T> = timestamp.downcast_ref().expect("streams are typed");
        let is_taken = !subscribers(parts, late, &receivers).is_empty();
        let warn_as = (!is_taken).then(|| component.name.clone());
        let judge = LatenessJudge { timestamp: timestamp.clone(), disorder, warn_as };
        default = Router::timed(judge, default, make_typed_router(late));
    }
    let mut streams = Streams::new(emitter, default);
    for (stream, output) in component.outputs.iter().enumerate().skip(1) {
        if late_stream != Some(stream) {
            let router = make_router(stream, &mut streams.emitter);
            streams.add_port(output.name, router);
        }
    }
    streams
}

fn build_emitter(parts: &mut ExecutorParts<'_>) -> Emitter {
    let context = &parts.context;
    let worker = &context.worker;
    let mut lanes = Vec::new();
    let mut packed_lanes = Vec::new();
    let mut ack_lanes = Vec::new();
    for (to, writer) in parts.lanes.writers.drain(..) {
        let receiver = &worker.placement.executors[to];
        let capacity = writer.capacity();
        if worker.graph.components[receiver.component].is_spout {
            ack_lanes.resize(receiver.tasks.start as usize, None);
            ack_lanes.resize(receiver.tasks.end as usize, Some(lanes.len() as u16));
            lanes.push(OutLane::new(writer, ACK_RANK));
            packed_lanes.push(PackedLane { tasks: 0, capacity });
        } else {
            lanes.push(OutLane::new(writer, worker.ranks[receiver.component]));
            packed_lanes.push(PackedLane { tasks: receiver.tasks.len(), capacity });
        }
    }

    let shares_thread = context.shared_thread.is_some();
    let has_other_work =
        shares_thread || context.component().is_spout || worker.checkpoints.is_some();
    let overflow_bytes = if has_other_work { OVERFLOW_BYTES } else { 0 };
    let mut lanes = OutLanes::new(
        lanes,
        overflow_bytes,
        parts.scheduler.clone(),
        context.interrupts.clone(),
        context.metrics.clone(),
    );
    if worker.is_successor {
        lanes.reset_all();
    }
    let reporter = worker.reporter.clone();
    let component = context.executor().component;
    Emitter::new(EmitterConfig {
        lanes,
        packer: if shares_thread { Packer::new(&packed_lanes) } else { Packer::default() },
        ack_lanes,
        first_task: context.executor().tasks.start,
        task_metrics: context.task_metrics.clone(),
        max_tuple: worker.settings.max_tuple,
        on_untracked: Box::new(move || reporter.send(&Report::Untracked { component })),
    })
}

/// Lists the subscriptions to one of the executor's streams. `receivers` has the executor at the
/// other end of each outbound lane.
fn subscribers<'a>(
    parts: &ExecutorParts<'a>,
    stream: usize,
    receivers: &[ExecutorId],
) -> Vec<Subscriber<'a>> {
    let sender = parts.context.executor();
    let worker = &parts.context.worker;
    let mut subscribers = Vec::new();
    for (bolt, component) in worker.graph.components.iter().enumerate() {
        for (index, input) in component.inputs.iter().enumerate() {
            if input.source != sender.component || input.stream != stream {
                continue;
            }
            let executors = worker.placement.executors_of(bolt).map(|(id, executor)| {
                let lane = receivers.binary_search(&id).expect("every subscriber has a lane");
                let is_local = executor.worker == sender.worker;
                SubscriberExecutor { lane: lane as u16, tasks: executor.tasks.len(), is_local }
            });
            subscribers.push(Subscriber {
                grouping: &*parts.code[bolt].inputs[index].grouping,
                bolt: component.name.clone(),
                input: index,
                first_task: worker.placement.directory[bolt].1.start,
                executors: executors.collect(),
                first_turn: parts.context.id,
            });
        }
    }
    subscribers
}

/// Sends what must not wait for the next step, and returns the result of this one.
///
/// `has_more` says whether there is more to do at once. Otherwise the executor needs its next step
/// no later than `deadline`.
pub(super) fn end_step<T: Tuple + ?Sized>(
    streams: &mut Streams<T>,
    context: &ExecutorContext,
    now: Instant,
    has_more: bool,
    deadline: Option<Instant>,
) -> Step {
    let mut combining_deadline = None;
    if !streams.emitter.lanes.is_backed_up() {
        combining_deadline = streams.flush_due_combiners(now, !has_more);
    }
    streams.emitter.flush_acks();
    // A busy executor with its own thread lets its batches fill, which wakes its readers less often.
    if !has_more || context.shared_thread.is_some() {
        streams.emitter.flush();
    }
    if streams.emitter.lanes.is_backed_up() {
        streams.emitter.flush();
        Step::Idle { waiting: Waiting::ForRoom, deadline: None }
    } else if has_more {
        Step::Worked
    } else {
        let deadline = deadline.into_iter().chain(combining_deadline).min();
        Step::Idle { waiting: Waiting::ForWork, deadline }
    }
}
