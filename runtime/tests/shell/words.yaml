# Zählt Wörter
name: words
config:
  topology.workers: 2
  greeting: "zoë"
spouts:
  - id: lines
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs:
      - [sh, lines.sh]
      - [line]
bolts:
  - id: split
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs:
      - [sh, split.sh]
    configMethods:
      - {name: setNamedStream, args: [words, [word, length]]}
      - {name: addComponentConfig, args: [topology.tick.tuple.freq.secs, 5]}
    parallelism: 2
    numTasks: 4
  - id: count
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[sh, count.sh]]
streams:
  - from: lines
    to: split
    grouping: {type: SHUFFLE}
  - name: split to count
    from: split
    to: count
    grouping: {type: FIELDS, streamId: words, args: [word]}
