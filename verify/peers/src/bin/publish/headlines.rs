//! The dozen rows that open the page and make its chart.

use eyewall_peers::Row;

/// The name of each row, and what the page calls its workload and its peer.
const HEADLINES: [[&str; 3]; 12] = [
    ["word count, shared threads / crossbeam channels", "Word count", "crossbeam channels"],
    ["word count, shared threads / timely, Vec<String>", "Word count", "timely, with strings"],
    ["word count, shared threads / timely, flat batches", "Word count", "timely, packed by hand"],
    [
        "three bolts at 10,000 tuples/s, shared threads, p50 / crossbeam channels",
        "Latency on shared threads",
        "crossbeam channels",
    ],
    [
        "ring: 1 to 1, default waiting / crossbeam-channel",
        "One thread to another",
        "crossbeam-channel",
    ],
    [
        "ring: pipeline of three / disruptor, made to yield",
        "Three stages on one ring",
        "the disruptor crate",
    ],
    ["shm: 64 B, published one at a time / iceoryx2", "64 B between processes", "iceoryx2"],
    [
        "shm: 4 MiB to three readers, every byte written and read / iceoryx2",
        "4 MiB frames to three readers",
        "iceoryx2",
    ],
    ["shm: round trip of 32 B, spinning / Aeron IPC", "Round trip between processes", "Aeron IPC"],
    ["net io_uring: 64 B, one way / ZeroMQ", "64 B over TCP", "ZeroMQ"],
    ["net io_uring: 64 KiB, one way / ZeroMQ", "64 KiB over TCP", "ZeroMQ"],
    [
        "net patterns: round trip of a request / ZeroMQ REQ and REP",
        "Request and reply over TCP",
        "ZeroMQ",
    ],
];

pub struct Headline<'a> {
    pub workload: &'static str,
    pub peer: &'static str,
    pub row: &'a Row,
}

/// Takes each row at the placement of the cores that it has the most pairs for.
pub fn choose(rows: &[Row]) -> Result<Vec<Headline<'_>>, String> {
    let pairs = |row: &&Row| row.pairs.split(' ').next()?.parse::<u32>().ok();
    let headline = |[name, workload, peer]: [&'static str; 3]| {
        let row = rows.iter().filter(|row| row.name() == name).max_by_key(pairs);
        let row = row.ok_or_else(|| format!("the page needs the row {name:?}"))?;
        Ok(Headline { workload, peer, row })
    };
    HEADLINES.into_iter().map(headline).collect()
}
