//! How `eyewall run` reads Flux files.

use std::{fs, process::Command};

use tempfile::TempDir;

use crate::support::assert_contains;

const WORDS: &str = include_str!("words.yaml");
const DESCRIPTION: &str = r#"topology words
  greeting: "zoë"
  topology.subprocess.dir: "."
  topology.workers: 2
spout lines
  command: ["sh", "lines.sh"]
  executors: 1, tasks: 1
  output: default ["line"]
bolt split
  command: ["sh", "split.sh"]
  executors: 2, tasks: 4
  topology.tick.tuple.freq.secs: 5
  input: default of lines, shuffle
  output: words ["word", "length"]
bolt count
  command: ["sh", "count.sh"]
  executors: 1, tasks: 1
  input: words of split, fields ["word"]
"#;

/// What a dry run printed.
struct Printed {
    description: String,
    log: String,
}

fn directory_of(files: &[(&str, &[u8])]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    directory
}

/// Makes a dry run of the first file.
fn dry_run(files: &[(&str, &[u8])], arguments: &[&str]) -> Printed {
    let directory = directory_of(files);
    let mut command = Command::new(env!("CARGO_BIN_EXE_eyewall"));
    command.current_dir(&directory).env("GREETING", "hello");
    let output = command.args(["run", "--dry-run", files[0].0]).args(arguments).output().unwrap();
    let description = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(description.is_empty().into()));
    Printed { description, log: String::from_utf8(output.stderr).unwrap() }
}

#[test]
fn a_file_as_people_save_it_loads_like_a_clean_one() {
    let wide = |unit: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{WORDS}").encode_utf16().flat_map(unit))
    };
    let texts = [
        WORDS.to_owned(),
        format!("\u{feff}{}", WORDS.replace('\n', "\r\n")),
        WORDS.replace('\n', "\r"),
        WORDS.replace('\n', "  \n\n"),
        format!("---\n{WORDS}includes:\ncomponents: []\n...\n"),
        WORDS.trim_end().replace("\n  - ", "\n- ").replace("\n    ", "\n  "),
        WORDS
            .replace("parallelism: 2", "parallelism: '2'\n    cpuLoad: 20")
            .replace("SHUF", "shuf"),
        WORDS.replace("[word, length]", "[word,\nlength]"),
        WORDS.replace("  - id: split", "  - &bolt\n    id: split").replace(
            "count\n    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt",
            "count\n    <<: *bolt\n    parallelism: 1\n    numTasks: -1\n    configMethods:",
        ),
    ];
    for file in
        texts.map(Vec::from).into_iter().chain([wide(u16::to_le_bytes), wide(u16::to_be_bytes)])
    {
        let Printed { description, log } = dry_run(&[("t.yaml", &file)], &[]);
        assert_eq!((&*description, &*log), (DESCRIPTION, ""), "{}", file.escape_ascii());
    }
}

#[test]
fn a_mistake_is_refused_with_its_file_and_line() {
    let bolt_class = "org.apache.storm.flux.wrappers.bolts.FluxShellBolt";
    let with_stream = |stream| format!("{{type: SHUFFLE}}\n  - {stream}");
    let cycle = with_stream("{from: count, to: split, grouping: {type: ALL}}");
    let twice = with_stream("{from: lines, to: split, grouping: {type: ALL}}");
    let mixed = with_stream("{from: lines, to: count, grouping: {type: DIRECT}}");
    let custom = "{type: CUSTOM, customClass: {className: my.Grouping}}";
    for (right, wrong, expected) in [
        (bolt_class, "my.Split", r#"14: the bolt "split" is the Java class my.Split"#),
        ("spouts.FluxShellSpout", "bolts.FluxShellBolt", r#"8: the spout "lines" is a org."#),
        ("{type: SHUFFLE}", custom, "28: this grouping is the Java class my.Grouping"),
        (
            "config:",
            "components: [{id: a, className: my.Bean}]\nconfig:",
            "3: this component is the Java class my.Bean",
        ),
        (
            "config:",
            "topologySource: {className: my.Main}\nconfig:",
            "3: the topology's source is the Java class my.Main",
        ),
        ("to: count", "to: split", r#"22: no stream reaches the bolt "count""#),
        (
            "to: count",
            "to: cuont",
            r#"29: there is no spout or bolt "cuont"; did you mean "count"?"#,
        ),
        ("to: count", "to: lines", r#"29: "lines" is a spout"#),
        (
            "streamId: words, ",
            "",
            r#"29: "split" declares no stream "default"; the choices are words"#,
        ),
        (
            "args: [word]}",
            "args: [verb]}",
            r#"29: the stream "words" of "split" has no field "verb""#,
        ),
        ("{type: SHUFFLE}", &cycle, "30: the topology has a cycle"),
        ("{type: SHUFFLE}", &twice, r#"29: "split" would get each tuple twice"#),
        ("{type: SHUFFLE}", &mixed, r#"29: the stream "default" of "lines" has both direct"#),
        ("SHUFFLE", "SHUFLE", r#"28: there is no grouping "SHUFLE"; did you mean "SHUFFLE"?"#),
        ("parallelism: 2", "paralelism: 2", r#"20: a bolt has no key "paralelism"; did you mean"#),
        ("parallelism: 2", "parallelism: 0", "20: expected a whole number from 1 in `parallelism`"),
        ("numTasks: 4", "numTasks: 1", r#"13: "split" has 2 executors but only 1 tasks"#),
        ("numTasks: 4", "parallelism: 4", "21: a bolt has `parallelism` twice"),
        ("id: count", "id: lines", r#"22: the id "lines" is taken, at t.yaml:7"#),
        ("[sh, lines.sh]", "sh lines.sh", "10: expected the command as a list of its own"),
        ("[word, length]", "[word, word]", r#"18: the field "word" is listed twice"#),
        ("setNamedStream", "withStream", r#"18: there is no method "withStream""#),
        ("secs, 5]", "secs, never]", r#"19: topology.tick.tuple.freq.secs is "never""#),
        ("workers: 2", "workers: 0", "4: topology.workers is 0, but"),
        ("workers: 2", "worker: 2", r#"4: there is no key "topology.worker""#),
        (
            "workers: 2",
            "guarantee: exactly-once",
            r#"7: the spout "lines" cannot run exactly once"#,
        ),
        ("workers: 2", "subprocess.timeout.secs: 0", "4: topology.subprocess.timeout.secs is 0"),
        ("workers: 2", "subprocess.dir: no", "4: topology.subprocess.dir is "),
        ("name: words\n", "", "1: a Flux file needs `name`"),
        ("config:", "includes: [{file: no.yaml}]\nconfig:", r#"3: cannot find "no.yaml""#),
        ("config:", "includes: [{file: ./t.yaml}]\nconfig:", "3: the file includes itself"),
        ("    numTasks", "\tnumTasks", "2"),
    ] {
        let file = WORDS.replacen(right, wrong, 1);
        let log = dry_run(&[("t.yaml", file.as_bytes())], &[]).log;
        assert_contains(&log, &format!("eyewall: t.yaml:{expected}"));
    }
}

#[test]
fn an_include_adds_what_is_new_or_overrides_and_arguments_win() {
    let describe = |overrides: bool, arguments: &[&str]| {
        let (first, streams) = WORDS.split_at(WORDS.find("streams:").unwrap());
        let main = format!("{first}includes: [{{file: more.yaml, override: {overrides}}}]");
        let lines = &first[first.find("spouts:").unwrap()..first.find("bolts:").unwrap()];
        let more = format!(
            "name: more\nconfig: {{topology.workers: 3, new: 1}}\n{}{streams}",
            lines.replace("lines.sh", "more.sh")
        );
        let files = [
            ("in/t.yaml", main.as_bytes()),
            ("in/more.yaml", more.as_bytes()),
            ("in/resources/lines.sh", b""),
        ];
        dry_run(&files, arguments).description
    };
    let merged = DESCRIPTION.replace("  topology.sub", "  new: 1\n  topology.sub");
    let merged = merged.replace("\".\"", "\"in/resources\"");
    assert_eq!(describe(false, &[]), merged);
    let overridden =
        merged.replace("topology words", "topology more").replace("lines.sh", "more.sh");
    assert_eq!(describe(true, &[]), overridden.replace("workers: 2", "workers: 3"));
    assert_eq!(describe(true, &["-c", "topology.workers=2", "-c", "new=1"]), overridden);
}

#[test]
fn every_placeholder_of_a_line_is_replaced_and_one_with_no_value_is_reported() {
    let file = WORDS.replace("\"zoë\"", "['${a} ${ENV-GREETING} ${list[1]} ${a}', '${b}']");
    let files = [("t.yaml", file.as_bytes()), ("p", b"a = zo\xeb\r\nlist=[\"x\", \"y\"]")];
    let printed = dry_run(&files, &["--filter", "p", "--env-filter"]);
    assert_contains(&printed.description, r#"greeting: ["zoë hello y zoë", "${b}"]"#);
    assert_contains(&printed.log, r#"t.yaml:5: "${b}" stays as it is: there is no such property"#);
    let printed = dry_run(&files, &["--filter", "p"]);
    assert_contains(&printed.description, "zoë ${ENV-GREETING} y");
    assert_contains(&printed.log, "--env-filter was not given");
}
