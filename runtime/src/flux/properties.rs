//! Reads a Java properties file.

use std::collections::HashMap;

use super::{definition::Place, fields::Result};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// Errors refer to the file by `name`. A key that is set twice has its later value.
pub(super) fn parse(name: &str, text: &str) -> Result<HashMap<String, String>> {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let mut properties = HashMap::new();
    while let Some((first, number)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = first.to_owned();
        while ends_with_open_escape(&line) {
            line.pop();
            line.push_str(lines.next().map_or("", |(next, _)| next));
        }
        let (key, value) = split(&line);
        let Some((key, value)) = unescape(key).zip(unescape(value)) else {
            let cause =
                r"a \u must be followed by four hexadecimal digits; write \\ for a backslash";
            return Err(Place(format!("{name}:{number}")).refuse(cause));
        };
        properties.insert(key, value);
    }
    Ok(properties)
}

fn ends_with_open_escape(text: &str) -> bool {
    text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

/// The key ends at the first `=`, `:` or blank that is not escaped.
fn split(line: &str) -> (&str, &str) {
    let separators = line.match_indices(|c| c == '=' || c == ':' || BLANKS.contains(&c));
    let end = separators.map(|(at, _)| at).find(|&at| !ends_with_open_escape(&line[..at]));
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    // An escape stands for one UTF-16 unit, which may be half of a character.
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next()? {
                'u' => {
                    let (digits, rest) = characters.as_str().split_at_checked(4)?;
                    units.push(u16::from_str_radix(digits, 16).ok()?);
                    characters = rest.chars();
                    continue;
                }
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                other => other,
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

#[test]
fn every_form_of_a_property_is_read() {
    let text = "# no = 1\r\n! no\n a=1\rb : x=y\nc 3\nd\n\ne\\ f=one \\\n   two\\\\\ng=\\u00eb\\ud834\\udd1e\\t\na=2\\";
    let expected =
        [("a", "2"), ("b", "x=y"), ("c", "3"), ("d", ""), ("e f", "one two\\"), ("g", "ë𝄞\t")];
    let expected = expected.map(|(key, value)| (key.to_owned(), value.to_owned()));
    assert_eq!(parse("p", text).unwrap(), expected.into());
    assert!(parse("p", "\na=C:\\users").unwrap_err().to_string().starts_with("p:2: a \\u must"));
}
