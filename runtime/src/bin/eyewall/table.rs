//! Text in columns.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::text::escape;

/// A column's heading, and how its cells are aligned.
#[derive(Clone, Copy)]
pub enum Column {
    Left(&'static str),
    Right(&'static str),
}

/// A table whose columns are as wide as their widest cells. Every cell is [escaped](escape).
pub struct Table<const N: usize> {
    columns: [Column; N],
    /// The first row holds the headings.
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(columns: [Column; N]) -> Self {
        let headings = columns.map(|(Column::Left(text) | Column::Right(text))| text.to_owned());
        Self { columns, rows: vec![headings] }
    }

    pub fn row(&mut self, cells: [&dyn fmt::Display; N]) {
        self.rows.push(cells.map(|cell| escape(&cell.to_string())));
    }

    /// Returns the table's text, or `None` if it has only its headings.
    pub fn unless_empty(self) -> Option<String> {
        (self.rows.len() > 1).then(|| self.to_string())
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widest = |column: usize| self.rows.iter().map(|row| row[column].width()).max();
        let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
        for row in &self.rows {
            let mut line = String::new();
            for (column, cell) in row.iter().enumerate() {
                // `format!` would pad by characters, and some take two columns of a terminal.
                let padding = " ".repeat(widths[column] - cell.width());
                line += &match self.columns[column] {
                    Column::Left(_) => format!("{cell}{padding}  "),
                    Column::Right(_) => format!("{padding}{cell}  "),
                };
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
