# A word count in Python 3, with nothing to install:
#
#   eyewall run runtime/examples/python_word_count/topology.yaml
#
# To count your own text without end, and watch it at http://localhost:9464/, add:
#
#   -c words.file="$PWD/book.txt" -c words.rounds=0 -c topology.metrics.address=9464
name: python-word-count

config:
  topology.workers: 2
  # The children run in this file's directory, so a relative path starts there.
  words.file: ../../LICENSE-APACHE
  # How many times the file is read. With 0, it is read until Ctrl-C.
  words.rounds: 1

spouts:
  - id: lines
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs:
      - [python3, lines.py]
      - [line]

bolts:
  - id: split
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs:
      - [python3, split.py]
      - [word]
    parallelism: 2

  - id: count
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs:
      - [python3, count.py]
      - [word, count]
    parallelism: 2

  - id: report
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs:
      - [python3, report.py]
    configMethods:
      - name: addComponentConfig
        args: [topology.tick.tuple.freq.secs, 5]

streams:
  - {from: lines, to: split, grouping: {type: SHUFFLE}}
  - {from: split, to: count, grouping: {type: FIELDS, args: [word]}}
  - {from: count, to: report, grouping: {type: GLOBAL}}
