//! A bar for each comparison that has a target, on a logarithmic scale, as SVG.

use crate::row::Row;

const WIDTH: f64 = 960.0;
const LINE: f64 = 18.0;
const TOP: f64 = 56.0;
/// Where the labels end, where a tie lies, and the width of a doubling.
const LABELS: f64 = 490.0;
const TIE: f64 = 610.0;
const OCTAVE: f64 = 54.0;

/// A lead beyond the scale is cut off; its figure stands beside it.
fn place(lead: f64) -> f64 {
    TIE + OCTAVE * lead.log2().clamp(-2.2, 5.3)
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x:.0}' y='{y:.0}' text-anchor='{anchor}'>{words}</text>\n")
}

fn rectangle([x, y, width, height]: [f64; 4], fill: &str) -> String {
    format!("<rect x='{x:.0}' y='{y}' width='{width:.0}' height='{height}' fill='{fill}'/>\n")
}

pub fn draw(rows: &[Row]) -> String {
    let measured = rows.iter().filter(|row| !row.is_budget());
    let bars: Vec<_> = measured.filter_map(|row| Some((row, row.lead()?))).collect();
    let bottom = TOP + LINE * bars.len() as f64;
    let height = bottom + LINE;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         font-family='sans-serif' font-size='12'>\n"
    );
    svg += &rectangle([0.0, 0.0, WIDTH, height], "white");
    let title =
        "How many times faster than the peer. The black mark is the target; orange misses it.";
    svg += &text(WIDTH / 2.0, 20.0, "middle", title);
    for lead in (-2..=5).map(|octave| 2_f64.powi(octave)) {
        let grey = if lead == 1.0 { "#666" } else { "#ddd" };
        svg += &rectangle([place(lead), TOP - 4.0, 1.0, bottom - TOP + 4.0], grey);
        svg += &text(place(lead), TOP - 10.0, "middle", &format!("{lead}×"));
    }
    for (index, (row, (lead, target))) in bars.into_iter().enumerate() {
        let y = TOP + LINE * index as f64;
        let (left, right) = (place(lead).min(TIE), place(lead).max(TIE));
        let colour = if row.missed { "#e08214" } else { "#2c7fb8" };
        svg += &text(LABELS - 8.0, y + 12.0, "end", &format!("{} / {}", row.workload, row.peer));
        svg += &rectangle([left, y + 3.0, (right - left).max(2.0), LINE - 6.0], colour);
        svg += &rectangle([place(target) - 1.0, y + 1.0, 2.0, LINE - 2.0], "black");
        svg += &text(right.max(place(target)) + 6.0, y + 12.0, "start", &format!("{lead:.2}"));
    }
    svg + "</svg>\n"
}
