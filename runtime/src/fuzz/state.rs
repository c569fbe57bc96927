//! What the state store makes of any bytes, as a file's contents and as a file's name.

use crate::state::{
    format::{FormatError, StateFile},
    names::{parse_stem, task_stem},
};

/// Files that are right, without their checksums.
pub fn samples() -> Vec<Vec<u8>> {
    let sample = |task_count, state: &str| {
        let mut bytes = Vec::new();
        StateFile { task_count, state: state.as_bytes() }.encode(&mut bytes).unwrap();
        bytes.truncate(bytes.len() - 4);
        bytes
    };
    vec![sample(1, ""), sample(2, "count.1"), sample(4096, "%2E%2E%2Fa%20%C3%A9.4095")]
}

/// Reads the bytes as a file, both as they are and with a right checksum appended, which a fuzzer
/// would hardly find. The state in that file is then read as a name.
pub fn read(bytes: &[u8]) -> bool {
    read_file(bytes);
    let mut sealed = [bytes, &crc32fast::hash(bytes).to_le_bytes()].concat();
    let is_accepted = read_file(&sealed);

    sealed[bytes.len() / 2] ^= 1;
    assert_eq!(StateFile::decode(&sealed), Err(FormatError::Damaged));
    is_accepted
}

fn read_file(bytes: &[u8]) -> bool {
    let Ok(file) = StateFile::decode(bytes) else { return false };
    let mut again = Vec::new();
    file.encode(&mut again).unwrap();
    assert_eq!(again, bytes);

    let name = String::from_utf8_lossy(file.state);
    if let Some((component, index)) = parse_stem(&name) {
        assert_eq!(task_stem(&component, index), name);
    }
    let stem = task_stem(&name, 7);
    assert!(!stem.contains(['/', '\0']));
    assert_eq!(parse_stem(&stem), Some((name.into_owned(), 7)));
    true
}

#[test]
fn a_damaged_state_file_is_refused_or_read_whole() {
    super::try_damaged(&samples(), read);
}
