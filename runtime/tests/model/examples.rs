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
fn windowed_join_pairs_what_it_can_and_names_the_rest() {
    let line = |id: usize| match id % 5 {
        0 => format!("order {id}: unmatched"),
        _ => format!("order {id}: {} for {} cents", ["tea", "rope", "lamp"][id % 3], 150 * id),
    };
    let Ended { stdout, stderr, .. } = run("windowed_join", "", b"");
    assert_eq!(stderr, "20 orders and 16 payments were read\n");
    assert_eq!(stdout.lines().count(), 20);
    assert!((1..=20).map(line).all(|line| stdout.lines().any(|printed| printed == line)));
}

#[test]
fn rolling_top_words_ranks_every_window_that_holds_the_words() {
    let text = b"b a c\nc b d c\n";
    let arguments = "--top 3 --window 7200 --every 3600 readings.csv";
    let Ended { stdout, stderr, .. } = run("rolling_top_words", arguments, text);
    assert_eq!(stdout, "3600\tc 3\tb 2\ta 1\n7200\tc 3\tb 2\ta 1\n", "{stderr}");
}

#[test]
fn spike_detection_reads_files_as_spreadsheets_save_them() {
    for csv in [
        "timestamp,value\n9:00,10\n9:01,12\n9:02,20\n9:03,17\n",
        "\u{feff}Timestamp;Value\r\n9:00;10\r\n9:01; 12\r\n;\r\n9:02;20\r\n9:03;17",
        "Readings,,\n\nid,\"value\",timestamp\n1,10,9:00\n2,12,9:01\n3,\"20\",9:02\n4,17,9:03\n",
        "timestamp\tvalue\r9:00\t10\r9:01\t12\r9:02\t20\r9:03\t17\r",
    ] {
        let Ended { stdout, stderr, .. } =
            run("spike_detection", "--window 2 readings.csv", csv.as_bytes());
        assert_eq!(
            (&*stdout, &*stderr),
            ("9:02\t20.00\t11.00\n", "spikes: 1 of 4 readings\n"),
            "{csv:?}"
        );
    }
}

#[test]
fn spike_detection_names_the_line_that_it_cannot_read() {
    for (csv, cause) in [
        ("title\ntimestamp;value\n9:00;1\n9:01;1,5\n", "line 4: \"1,5\" is no number"),
        ("timestamp,value\r\n9:00,1\r\n9:01,NaN\r\n", "line 3: \"NaN\" is no number"),
        ("timestamp,value\n\n9:00,1,5\n", "line 3: there are more cells"),
        ("9:00,1\n", "found no headings"),
        ("timestamp,value\n9:00,1\nTotal,1", "line 3: \"Total\" is no time"),
    ] {
        let Ended { code, stderr, .. } = run("spike_detection", "readings.csv", csv.as_bytes());
        assert!(code == Some(1) && stderr.contains(&format!("readings.csv: {cause}")), "{stderr}");
    }
}
