//! One comparison, as the benchmark prints it.

use crate::Result;

pub struct Row<'a> {
    pub workload: &'a str,
    pub ours: &'a str,
    pub peer: &'a str,
    pub theirs: &'a str,
    pub ratio: f64,
    pub target: &'a str,
    pub missed: bool,
    pub our_range: &'a str,
    pub their_range: &'a str,
}

impl<'a> Row<'a> {
    pub fn parse_all(output: &'a str) -> Result<Vec<Self>> {
        let lines = output.lines().filter(|line| !line.starts_with("workload\t"));
        let parse = |line| Self::parse(line).ok_or_else(|| format!("{line:?} is no row"));
        let rows = lines.map(parse).collect::<std::result::Result<Vec<_>, _>>()?;
        if rows.is_empty() { Err("there are no rows on standard input".into()) } else { Ok(rows) }
    }

    fn parse(line: &'a str) -> Option<Self> {
        let [workload, ours, peer, theirs, ratio, target, verdict, our_range, their_range] =
            line.split('\t').collect::<Vec<_>>().try_into().ok()?;
        let (ratio, missed) = (ratio.parse().ok()?, verdict == "MISSED");
        Some(Self { workload, ours, peer, theirs, ratio, target, missed, our_range, their_range })
    }

    /// Whether it is held against a stated amount, and not a measured peer.
    pub fn is_budget(&self) -> bool {
        self.peer == "the budget"
    }

    /// How many times better than the peer we do and should do, if there is a target. For a time
    /// or a size, less is better.
    pub fn lead(&self) -> Option<(f64, f64)> {
        let (relation, bound) = self.target.split_once(' ')?;
        let bound: f64 = bound.parse().ok()?;
        Some(if relation == "<=" { (1.0 / self.ratio, 1.0 / bound) } else { (self.ratio, bound) })
    }
}
