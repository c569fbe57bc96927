//! The rows as an SVG chart: a bar for each comparison that has a target, on a logarithmic scale.

use eyewall_peers::{Figure, Row, Target};

const WIDTH: f64 = 1060.0;
const LINE_HEIGHT: f64 = 18.0;
const TOP: f64 = 56.0;
/// Where the labels end.
const LABELS_X: f64 = 590.0;
/// Where a ratio of one lies.
const TIE_X: f64 = 710.0;
/// The width of a factor of two.
const DOUBLING_WIDTH: f64 = 54.0;

const TITLE: &str = "How many times better than the peer, at the worse placement of the cores. \
                     The black mark is the target; an orange bar misses it.";

struct Bar {
    label: String,
    /// How many times better than the peer we are. For a time or a size, less is better.
    lead: f64,
    target_lead: f64,
    missed: bool,
}

impl Bar {
    fn of(row: &Row) -> Option<Self> {
        let (lead, target_lead) = match row.target {
            Target::AtLeast(bound) => (row.ratio, bound),
            Target::AtMost(bound) => (row.ratio.recip(), bound.recip()),
            Target::None => return None,
        };
        Some(Self { label: row.name(), lead, target_lead, missed: row.missed })
    }

    fn draw(&self, y: f64) -> String {
        let left = x_of(self.lead).min(TIE_X);
        let right = x_of(self.lead).max(TIE_X);
        let target = x_of(self.target_lead);
        let colour = if self.missed { "#e08214" } else { "#2c7fb8" };
        [
            text(LABELS_X - 8.0, y + 12.0, "end", &self.label),
            rectangle([left, y + 3.0, (right - left).max(2.0), LINE_HEIGHT - 6.0], colour),
            rectangle([target - 1.0, y + 1.0, 2.0, LINE_HEIGHT - 2.0], "black"),
            text(right.max(target) + 6.0, y + 12.0, "start", &Figure(self.lead).to_string()),
        ]
        .concat()
    }
}

pub fn draw(rows: &[Row]) -> String {
    let mut bars = Vec::new();
    for placements in rows.chunk_by(|a, b| a.name() == b.name()) {
        let candidates = placements.iter().filter(|row| !row.is_budget()).filter_map(Bar::of);
        bars.extend(candidates.min_by(|a, b| a.lead.total_cmp(&b.lead)));
    }
    let bottom = TOP + LINE_HEIGHT * bars.len() as f64;
    let height = bottom + LINE_HEIGHT;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         font-family='sans-serif' font-size='12'>\n"
    );
    svg += &rectangle([0.0, 0.0, WIDTH, height], "white");
    svg += &text(WIDTH / 2.0, 20.0, "middle", TITLE);
    for doublings in -2..=5 {
        let lead = 2_f64.powi(doublings);
        let grey = if doublings == 0 { "#666" } else { "#ddd" };
        svg += &rectangle([x_of(lead), TOP - 4.0, 1.0, bottom - TOP + 4.0], grey);
        svg += &text(x_of(lead), TOP - 10.0, "middle", &format!("{lead}×"));
    }
    for (index, bar) in bars.iter().enumerate() {
        svg += &bar.draw(TOP + LINE_HEIGHT * index as f64);
    }
    svg + "</svg>\n"
}

/// A lead beyond the scale is cut off. The figure beside its bar is still exact.
fn x_of(lead: f64) -> f64 {
    TIE_X + DOUBLING_WIDTH * lead.log2().clamp(-2.2, 5.3)
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x:.0}' y='{y:.0}' text-anchor='{anchor}'>{words}</text>\n")
}

fn rectangle([x, y, width, height]: [f64; 4], fill: &str) -> String {
    format!("<rect x='{x:.0}' y='{y}' width='{width:.0}' height='{height}' fill='{fill}'/>\n")
}
