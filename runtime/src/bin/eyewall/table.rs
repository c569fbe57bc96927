//! Text in columns.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::text::plain;

/// Cells are made [`plain`] as they come in.
pub struct Table<const N: usize> {
    to_the_left: [bool; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    /// A heading that begins with `<` is of a column of words, which is aligned to the left.
    pub fn new(headings: [&str; N]) -> Self {
        Self {
            to_the_left: headings.map(|heading| heading.starts_with('<')),
            rows: vec![headings.map(|heading| heading.trim_start_matches('<').to_owned())],
        }
    }

    pub fn row(&mut self, cells: [&dyn fmt::Display; N]) {
        self.rows.push(cells.map(|cell| plain(&cell.to_string())));
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widest = |column: usize| self.rows.iter().map(|row| row[column].width()).max();
        let widths: [_; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
        self.rows.iter().try_for_each(|row| {
            let cells =
                row.iter().zip(widths).zip(self.to_the_left).map(|((cell, width), left)| {
                    let gap = " ".repeat(width - cell.width());
                    if left { format!("{cell}{gap}") } else { gap + cell }
                });
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())
        })
    }
}
