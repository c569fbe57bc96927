//! Indents the continuation lines that Storm's YAML reader accepts and YAML 1.2 does not.
//!
//! SnakeYAML lets a list in brackets, a map in braces or a quoted string go on at any column of the
//! next line. The standard, and so the parser used here, demands that such a line is indented further
//! than its key. Leading blanks mean nothing in these lines, so adding some changes neither a value
//! nor a line number.

use std::borrow::Cow;

use saphyr_parser::{Marker, Parser};

/// Each repair parses the text again. This bounds the bytes parsed in all, and so the time taken.
const MAX_PARSED_BYTES: usize = 16 << 20;
/// The most blanks that one repair adds to a line.
const MAX_INDENT: usize = 128;

/// Returns `text` with each continuation line indented. Other errors are left for the caller to find.
pub(super) fn indent(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    let mut parsed_bytes = 0;
    while parsed_bytes < MAX_PARSED_BYTES
        && let Some(error) = Parser::new_from_str(&text).find_map(Result::err)
    {
        let lines = split_lines(&text);
        let line = error.marker().line() - 1;
        let unindented = match error.info() {
            "invalid indentation" | "invalid indentation in flow construct" => line..=line,
            "invalid indentation in quoted scalar" => {
                line + 1..=closing_line(&lines, error.marker())
            }
            _ => break,
        };
        let deepest = lines.iter().take(line + 1).map(|line| key_column(line)).max().unwrap_or(0);
        let blanks = " ".repeat(MAX_INDENT.min(deepest + 2));

        let mut repaired = String::new();
        for (number, line) in lines.iter().enumerate() {
            if unindented.contains(&number) {
                repaired.push_str(&blanks);
            }
            repaired.push_str(line);
        }
        if repaired == text {
            break;
        }
        parsed_bytes += repaired.len();
        text = Cow::Owned(repaired);
    }
    text
}

/// Splits `text` after each LF, CRLF or lone CR, as the parser does.
fn split_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut rest = text;
    while let Some(at) = rest.find(['\r', '\n']) {
        let end = if rest[at..].starts_with("\r\n") { at + 2 } else { at + 1 };
        lines.push(&rest[..end]);
        rest = &rest[end..];
    }
    lines.push(rest);
    lines
}

/// Returns the column at which a key on this line would start, after blanks and list dashes.
fn key_column(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '-']).len()
}

/// Returns the index of the line that ends the quoted string that starts at `start`. If nothing ends
/// it, that is the line that it starts on.
fn closing_line(lines: &[&str], start: &Marker) -> usize {
    let first = start.line() - 1;
    let numbered = lines.iter().enumerate().skip(first);
    let characters = numbered.flat_map(|(number, line)| line.chars().map(move |c| (number, c)));
    let mut characters = characters.skip(start.col()).peekable();
    let Some((_, quote)) = characters.next() else { return first };
    while let Some((number, character)) = characters.next() {
        let next = characters.peek().map(|&(_, next)| next);
        match (quote, character, next) {
            // These are the two ways to escape a quote.
            ('"', '\\', _) | ('\'', '\'', Some('\'')) => {
                characters.next();
            }
            _ if character == quote => return number,
            _ => {}
        }
    }
    first
}
