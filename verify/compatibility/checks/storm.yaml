# Every key of the release, but for those that the `hosts` and `state` checks set.
topology.workers: 2
supervisor.slots.ports: [0, 0]
topology.transport: tcp
topology.receiver.buffer.size: 4
topology.transfer.buffer.size: 16
topology.insecure: true
topology.max.tuple.bytes: 4096
topology.acker.executors: 1
topology.stop.timeout.secs: 55.5
topology.worker.max.restarts: 3
topology.metrics.address: 0
topology.task.stuck.secs: 50
topology.executor.receive.buffer.size: 512
topology.executor.send.buffer.size: 2048
topology.wait.strategy: sleep
topology.message.timeout.secs: 60
topology.enable.message.timeouts: false
topology.max.spout.pending: 100
topology.tick.tuple.freq.secs: 0.5
topology.max.task.parallelism: 3

# One of Storm's keys that means nothing here, and one of the user's.
nimbus.seeds: [localhost]
probe.end: 1000
