//! Gives each cell of a table its row and column, as a browser does.

use std::ops::Range;

/// A grid may have this many slots for each cell and row in the source. With this limit and the
/// next, the work grows in step with the page, however large the spans are.
const SLOTS_PER_CELL: usize = 16;
/// A grid may repeat this many bytes for each cell and row in the source.
const REPEATED_PER_CELL: usize = 64;
/// The longest text that is repeated in the other slots that its cell spans.
const MAX_REPEATED: usize = 100;

pub struct Cell {
    pub text: String,
    pub is_header: bool,
    /// How many columns the cell spans. It is at least 1.
    pub columns: usize,
    /// How many rows the cell spans. It is at least 1, and does not reach past the last row.
    pub rows: usize,
}

#[derive(Clone)]
struct Placed<'a> {
    text: &'a str,
    rows: Range<usize>,
    columns: Range<usize>,
}

/// Returns rows of equal length, or None if they would be far larger than the source. A cell that
/// spans several slots is repeated in each, or pointed to with an arrow if that takes too much room.
pub fn lay_out(rows: &[Vec<Cell>]) -> Option<Vec<Vec<&str>>> {
    let size = rows.len() + rows.iter().map(Vec::len).sum::<usize>();
    let placed = place(rows, size * SLOTS_PER_CELL)?;
    // A column in which no cell starts says nothing new, so it is left out.
    let mut starts: Vec<usize> = placed.iter().map(|cell| cell.columns.start).collect();
    starts.sort_unstable();
    starts.dedup();
    if starts.len().saturating_mul(rows.len()) > size * SLOTS_PER_CELL {
        return None;
    }
    let index = |column| starts.partition_point(|&start| start < column);
    let mut grid = vec![vec![""; starts.len()]; rows.len()];
    let mut room = size * REPEATED_PER_CELL;
    for Placed { text, rows, columns } in placed {
        let mut columns = index(columns.start)..index(columns.end);
        // A cell as wide as the table is a title or a note, and not a value of each column.
        if columns.len() == starts.len() {
            columns.end = 1;
        }
        let repeated = text.len().saturating_mul(rows.len() * columns.len() - 1);
        let is_repeated = text.len() <= MAX_REPEATED && repeated <= room;
        if is_repeated {
            room -= repeated;
        }
        for (down, row) in grid[rows].iter_mut().enumerate() {
            let slots = &mut row[columns.clone()];
            slots.fill(if is_repeated { text } else { "←" });
            slots[0] = if is_repeated || down == 0 { text } else { "↑" };
        }
    }
    Some(grid)
}

/// Puts each cell in the first column that is free. Returns None if cells reach down into later
/// rows more than `limit` times in all.
fn place(rows: &[Vec<Cell>], mut limit: usize) -> Option<Vec<Placed<'_>>> {
    let (mut placed, mut open) = (Vec::new(), Vec::<Placed>::new());
    for (row, cells) in rows.iter().enumerate() {
        open.retain(|cell| cell.rows.end > row);
        limit = limit.checked_sub(open.len())?;
        open.sort_by_key(|cell| cell.columns.start);
        let mut above = open.iter().map(|cell| &cell.columns).peekable();
        let (first, mut column) = (placed.len(), 0);
        for cell in cells {
            while let Some(taken) = above.next_if(|taken| taken.start <= column) {
                column = column.max(taken.end);
            }
            // Where a faulty table makes two cells overlap, the one from above keeps its slots.
            let next = column + cell.columns;
            let end = above.peek().map_or(next, |taken| taken.start.min(next));
            placed.push(Placed {
                text: &cell.text,
                rows: row..row + cell.rows,
                columns: column..end,
            });
            column = next;
        }
        open.extend_from_slice(&placed[first..]);
    }
    Some(placed)
}
