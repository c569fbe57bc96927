//! The headlines as an SVG chart: a bar for each, on a logarithmic scale.

use crate::headlines::Headline;

const WIDTH: f64 = 880.0;
const LINE_HEIGHT: f64 = 28.0;
const TOP: f64 = 64.0;
const WORKLOAD_X: f64 = 12.0;
const PEER_X: f64 = 240.0;
/// Where a ratio of one lies.
const TIE_X: f64 = 490.0;
/// The width of a factor of two.
const DOUBLING_WIDTH: f64 = 64.0;

const TITLE: &str = "How many times as fast as the peer Eyewall is";
const AHEAD: &str = "#2c7fb8";
const BEHIND: &str = "#e08214";

pub fn draw(headlines: &[Headline]) -> String {
    let bottom = TOP + LINE_HEIGHT * headlines.len() as f64;
    let height = bottom + LINE_HEIGHT / 2.0;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         font-family='sans-serif' font-size='14'>\n"
    );
    svg += &rectangle([0.0, 0.0, WIDTH, height], "white");
    svg += &text(WORKLOAD_X, 26.0, "font-weight='bold' font-size='16'", TITLE);
    for doublings in -1..=5 {
        let lead = 2_f64.powi(doublings);
        let grey = if doublings == 0 { "#333" } else { "#e4e4e4" };
        svg += &rectangle([x_of(lead), TOP - 4.0, 1.0, bottom - TOP + 4.0], grey);
        let style = "text-anchor='middle' fill='#555'";
        svg += &text(x_of(lead), TOP - 10.0, style, &format!("{lead}×"));
    }
    for (index, headline) in headlines.iter().enumerate() {
        svg += &bar(headline, TOP + LINE_HEIGHT * index as f64);
    }
    svg + "</svg>\n"
}

fn bar(headline: &Headline, y: f64) -> String {
    let lead = headline.row.lead();
    let left = x_of(lead).min(TIE_X);
    let right = x_of(lead).max(TIE_X);
    let colour = if lead < 1.0 { BEHIND } else { AHEAD };
    let baseline = y + 19.0;
    [
        text(WORKLOAD_X, baseline, "fill='black'", headline.workload),
        text(PEER_X, baseline, "fill='#555'", headline.peer),
        rectangle([left, y + 5.0, (right - left).max(2.0), LINE_HEIGHT - 10.0], colour),
        text(right + 8.0, baseline, "font-weight='bold'", &format!("{lead:.1}×")),
    ]
    .concat()
}

/// A lead beyond the scale is cut off. The figure beside its bar is still exact.
fn x_of(lead: f64) -> f64 {
    TIE_X + DOUBLING_WIDTH * lead.log2().clamp(-1.2, 5.1)
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x:.0}' y='{y:.0}' {style}>{words}</text>\n")
}

fn rectangle([x, y, width, height]: [f64; 4], fill: &str) -> String {
    format!("<rect x='{x:.0}' y='{y}' width='{width:.0}' height='{height}' fill='{fill}'/>\n")
}
