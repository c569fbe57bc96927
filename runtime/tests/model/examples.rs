//! The smaller examples, from the outside.

use crate::word_count::{Ended, Program};

fn run(name: &str, arguments: &str, csv: &[u8]) -> Ended {
    Program::start(name, arguments, &[("readings.csv", csv)], |command| command).end()
}

#[test]
fn parallelism_places_tasks_as_storm_does() {
    let expected = "\
worker  executor  task  component    emitted
0       [1,1]     1     blue-spout   600
0       [3,4]     3     green-bolt   300
0       [3,4]     4     green-bolt   300
0       [7,7]     7     yellow-bolt  200
";
    let Ended { code, stdout, stderr } = run("parallelism", "", b"");
    assert_eq!(code, Some(0), "{stderr}");
    assert!(stdout.starts_with(expected), "{stdout}");
    let rows = stdout.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>());
    let places: Vec<_> = rows.map(|row| format!("{}:{}", row[0], row[2])).collect();
    assert_eq!(places.join(" "), "0:1 0:3 0:4 0:7 0:9 0:11 1:2 1:5 1:6 1:8 1:10 1:12");
}

#[test]
fn windowed_join_pairs_what_it_can_and_acks_everything() {
    let line = |id: usize| match id % 5 {
        0 => format!("order {id}: unmatched"),
        _ => format!("order {id}: {} for {} cents", ["tea", "rope", "lamp"][id % 3], 150 * id),
    };
    let Ended { stdout, stderr, .. } = run("windowed_join", "", b"");
    assert_eq!(stderr, "20 orders and 16 payments were acked\n");
    assert_eq!(stdout.lines().count(), 20);
    assert!((1..=20).map(line).all(|line| stdout.lines().any(|printed| printed == line)));
}

#[test]
fn spike_detection_reads_files_as_spreadsheets_save_them() {
    for csv in [
        "timestamp,value\na,10\nb,12\nc,20\nd,17\n",
        "\u{feff}Timestamp;Value\r\na;10\r\nb; 12\r\n;\r\nc;20\r\nd;17",
        "Readings,,\n\nid,\"value\",timestamp\n1,10,a\n2,12,b\n3,\"20\",c\n4,17,d\n",
        "timestamp\tvalue\ra\t10\rb\t12\rc\t20\rd\t17\r",
    ] {
        let Ended { stdout, stderr, .. } =
            run("spike_detection", "--window 2 readings.csv", csv.as_bytes());
        assert_eq!(
            (&*stdout, &*stderr),
            ("c\t20.00\t11.00\n", "spikes: 1 of 4 readings\n"),
            "{csv:?}"
        );
    }
}

#[test]
fn spike_detection_names_the_line_that_it_cannot_read() {
    for (csv, cause) in [
        ("title\ntimestamp;value\na;1\nb;1,5\n", "line 4: \"1,5\" is no number"),
        ("timestamp,value\r\na,1\r\nb,NaN\r\n", "line 3: \"NaN\" is no number"),
        ("timestamp,value\n\na,1,5\n", "line 3: there are more cells"),
        ("a,1\n", "found no headings"),
    ] {
        let Ended { code, stderr, .. } = run("spike_detection", "readings.csv", csv.as_bytes());
        assert!(code == Some(1) && stderr.contains(&format!("readings.csv: {cause}")), "{stderr}");
    }
}
