//! The commands that the pages show exist, with those flags.

use std::collections::BTreeSet;

use clap::{CommandFactory, Parser};

use crate::page::{CRATES, Page, workspace};

#[allow(dead_code, reason = "the arguments are only parsed")]
#[path = "../../../runtime/src/bin/eyewall/arguments.rs"]
mod arguments;

use arguments::Arguments;

/// Returns the words of each line of the page's shell blocks, up to a comment or a pipe.
fn command_lines(page: &Page) -> Vec<Vec<String>> {
    let script = page.code("sh").collect::<String>().replace("\\\n", " ");
    let words = |line: &str| {
        let words = line.split_whitespace().take_while(|word| !word.starts_with(['#', '|', '>']));
        words.map(str::to_owned).collect()
    };
    script.lines().map(words).collect()
}

#[test]
fn the_command_accepts_every_command_line_that_is_shown() {
    let mut parsed = 0;
    for page in Page::all() {
        for words in command_lines(&page) {
            if words.first().is_some_and(|program| program == "eyewall") {
                if let Err(error) = Arguments::try_parse_from(&words) {
                    panic!("{}: {}\n{error}", page.path, words.join(" "));
                }
                parsed += 1;
            }
        }
    }
    assert!(parsed > 0);
}

#[test]
fn the_table_of_commands_has_each_command_and_all_its_flags() {
    let page = Page::read("docs/operations.md");
    let rows = page.section("Commands").filter_map(|row| row.strip_prefix("| `eyewall "));
    let mut listed = BTreeSet::new();
    let program = Arguments::command();
    for row in rows {
        let (usage, _) = row.split_once('`').unwrap();
        let words: Vec<_> = usage.split([' ', '[', ']']).collect();
        let command = program.find_subcommand(words[0]).expect(usage);
        let flags = command.get_arguments().filter(|argument| !argument.is_positional());
        let mut shown = 0;
        for flag in flags {
            let short = flag.get_short().map(|short| format!("-{short}"));
            let long = flag.get_long().map(|long| format!("--{long}"));
            let is_shown = short.into_iter().chain(long).any(|name| words.contains(&&*name));
            assert!(is_shown, "`{usage}` lacks {}", flag.get_id());
            shown += 1;
        }
        assert_eq!(words.iter().filter(|word| word.starts_with('-')).count(), shown, "{usage}");
        listed.insert(command.get_name());
    }
    assert_eq!(listed, program.get_subcommands().map(|command| command.get_name()).collect());
}

#[test]
fn every_example_that_is_shown_exists() {
    for page in Page::all() {
        let text = page.code("sh").chain(page.code_spans()).collect::<Vec<_>>().join(" ");
        let words: Vec<_> = text.split_whitespace().collect();
        for pair in words.windows(2).filter(|pair| pair[0] == "--example" && pair[1] != "NAME") {
            let exists = CRATES.iter().any(|name| {
                let example = workspace().join(name).join("examples").join(pair[1]);
                example.join("main.rs").exists() || example.with_extension("rs").exists()
            });
            assert!(exists, "{}: there is no example {}", page.path, pair[1]);
        }
    }
}
