//! What a shell component makes of any output of its child.

use crate::shell::{
    framing::{Deframer, ProtocolError},
    message::{Action, Message},
};

/// Small, so that short inputs reach it.
const LIMIT: usize = 160;

/// Output that is right, and between them has every message.
pub fn samples() -> Vec<Vec<u8>> {
    let outputs = [
        "{\"pid\": 41}\nend\n{\"command\": \"sync\"}\nend\n",
        "\n{\"command\":\"emit\",\n\"tuple\":[\"end\",\n1e3,{\"a\":[]}],\"anchors\":[\"3\",\"5\"]}\r\nend\r\n",
        "{\"command\":\"emit\",\"tuple\":[],\"id\":{\"a\":1},\"stream\":\"z\\u00eb\",\"task\":7,\"need_task_ids\":false}\nend\n",
        "{\"command\":\"ack\",\"id\":\"3\"}\nend\n{\"command\":\"fail\",\"id\":\"5\",\"task\":null}\nend\n",
        "{\"command\":\"log\",\"msg\":\"\\ud800 a rather long line of the log\",\"level\":3}\nend\n",
        "{\"command\":\"error\",\"msg\":[1]}\nend\n{\"command\":\"newer than this version\"}\nend\n",
        "{\"command\":\"metrics\",\"name\":\"lines that were malformed\",\"params\":2.5}\nend\n",
    ];
    outputs.map(Vec::from).into()
}

/// Reads the output at once, and then in small pieces. Both must give the same messages.
pub fn read(output: &[u8]) -> bool {
    let (messages, error) = split(output, output.len().max(1));
    for piece_len in [1, 7] {
        let (again, same_error) = split(output, piece_len);
        assert_eq!(again, messages);
        assert_eq!(same_error.map(kind_of), error.clone().map(kind_of));
    }
    let accepted = messages.iter().filter(|message| check(message)).count();
    error.is_none() && accepted > 0 && accepted == messages.len()
}

fn kind_of(error: ProtocolError) -> std::mem::Discriminant<ProtocolError> {
    assert!(!error.to_string().contains('\n'));
    std::mem::discriminant(&error)
}

fn split(output: &[u8], piece_len: usize) -> (Vec<Vec<u8>>, Option<ProtocolError>) {
    let mut deframer = Deframer::new(LIMIT);
    let mut messages = Vec::new();
    for mut piece in output.chunks(piece_len) {
        while deframer.read_from(&mut piece).unwrap() > 0 {
            loop {
                match deframer.next_message() {
                    Ok(Some(place)) => messages.push(deframer.bytes(place).to_vec()),
                    Ok(None) => break,
                    Err(error) => return (messages, Some(error)),
                }
            }
        }
    }
    (messages, None)
}

fn check(message: &[u8]) -> bool {
    assert!(message.len() <= LIMIT && message.starts_with(b"{"));
    let Ok(message) = Message::parse(message) else { return false };
    if let Message::Action(Action::Emit(emission)) = message {
        // The values are passed on as they are, so they must not be able to end the next message.
        assert!(emission.values.starts_with('[') && emission.values.ends_with(']'));
        assert!(!emission.values.lines().any(|line| line.trim() == "end"));
        if let Ok(values) = serde_json::from_str::<Vec<serde_json::Value>>(emission.values) {
            assert_eq!(values.len(), emission.value_count);
        }
        assert!(emission.anchors().all(|id| !id.is_empty()));
    }
    true
}

#[test]
fn damaged_output_is_refused_or_reads_the_same_however_it_arrives() {
    super::try_damaged(&samples(), read);
}

#[test]
fn a_message_may_be_as_long_as_the_limit() {
    let of = |len: usize| format!("{{\"pid\":1{}}}\nend\n", " ".repeat(len - 9));
    assert!(read(of(LIMIT).as_bytes()) && !read(of(LIMIT + 1).as_bytes()));
}
