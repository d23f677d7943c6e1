//! Turns an HTML table into Markdown. The converter's own handler drops row headers and ignores spans.

use htmd::{
    element_handler::{Element, HandlerResult, Handlers},
    node::Node,
};

use crate::grid::{self, Cell};

/// The largest `colspan` that browsers accept.
const MAX_COLSPAN: usize = 1000;
/// The elements that suggest that a table only arranges the page.
const PAGE_PARTS: [&str; 8] = ["table", "pre", "h1", "h2", "h3", "h4", "h5", "h6"];
const NOT_ALIGNED: &str =
    "[this table is too sparse to align, so each row lists only its own cells]";

#[derive(Default)]
struct Table {
    captions: Vec<String>,
    rows: Vec<Vec<Cell>>,
    has_head: bool,
    has_page_parts: bool,
}

/// Writes a table of data as a Markdown table, and one that arranges the page as a block for each cell.
pub fn convert(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let mut table = Table::read(handlers, element);
    let role = element.node.attr("role");
    let mut blocks = std::mem::take(&mut table.captions);
    if matches!(role.as_deref(), Some("presentation" | "none")) || table.seems_layout() {
        blocks.extend(table.rows.into_iter().flatten().map(|cell| cell.text));
    } else {
        blocks.push(table.into_markdown());
    }
    blocks.retain(|block| !block.is_empty());
    Some(format!("\n\n{}\n\n", blocks.join("\n\n")).into())
}

impl Table {
    fn read(handlers: &dyn Handlers, element: &Element) -> Self {
        let text =
            |node: &Node| handlers.walk_children_content(node, element.context).trim().to_owned();
        let mut table = Self::default();
        let parts = element.node.children();
        let named = |name| parts.iter().filter(move |part| part.tag_name() == Some(name));
        table.captions = named("caption").map(|caption| text(&caption)).collect();
        // The parser puts every row in a section. A footer is shown last, wherever it is written.
        for section in named("thead").chain(named("tbody")).chain(named("tfoot")) {
            let rows = section.children();
            let rows: Vec<_> = rows.iter().filter(|row| row.tag_name() == Some("tr")).collect();
            table.has_head |= section.tag_name() == Some("thead") && !rows.is_empty();
            for (index, row) in rows.iter().enumerate() {
                let (mut cells, rows_left) = (Vec::new(), rows.len() - index);
                for cell in row
                    .children()
                    .iter()
                    .filter(|cell| matches!(cell.tag_name(), Some("td" | "th")))
                {
                    table.has_page_parts |= cell.find(is_page_part).is_some();
                    cells.push(Cell {
                        text: text(&cell),
                        is_header: cell.tag_name() == Some("th"),
                        columns: span(&cell, "colspan").clamp(1, MAX_COLSPAN),
                        rows: match span(&cell, "rowspan") {
                            0 => rows_left,
                            rows => rows.min(rows_left),
                        },
                    });
                }
                table.rows.push(cells);
            }
        }
        table
    }

    fn seems_layout(&self) -> bool {
        let has_headers = self.has_head || self.rows.iter().flatten().any(|cell| cell.is_header);
        let is_one_column = self.rows.iter().all(|row| row.len() <= 1);
        !has_headers && (self.has_page_parts || is_one_column)
    }

    /// Whether the first row names the columns. Its corner may be an empty ordinary cell.
    fn starts_with_header(&self) -> bool {
        let Some([corner, rest @ ..]) = self.rows.first().map(Vec::as_slice) else { return false };
        self.has_head
            || (corner.is_header || corner.text.is_empty())
                && rest.iter().all(|cell| cell.is_header)
    }

    fn into_markdown(mut self) -> String {
        for cell in self.rows.iter_mut().flatten() {
            cell.text = one_line(&cell.text);
        }
        let Some(grid) = grid::lay_out(&self.rows) else {
            let own =
                |row: &Vec<Cell>| line(&row.iter().map(|cell| &*cell.text).collect::<Vec<_>>());
            let lines: Vec<_> = self.rows.iter().filter(|row| !row.is_empty()).map(own).collect();
            return format!("{NOT_ALIGNED}\n{}", lines.join("\n"));
        };
        let has_text = |row: &&Vec<&str>| row.iter().any(|text| !text.is_empty());
        let Some(width) = grid.iter().find(has_text).map(Vec::len) else { return String::new() };
        // A Markdown table must have a header, so a table without one gets an empty one.
        let (header, body) = match grid.split_first().filter(|_| self.starts_with_header()) {
            Some((header, body)) => (line(header), body),
            None => (line(&vec![""; width]), &grid[..]),
        };
        let mut lines = vec![header, line(&vec!["-"; width])];
        lines.extend(body.iter().filter(has_text).map(|row| line(row)));
        lines.join("\n")
    }
}

fn is_page_part(node: &Node) -> bool {
    node.tag_name().is_some_and(|tag| PAGE_PARTS.contains(&tag))
}

/// Reads the number that an attribute starts with, as browsers do. The default is 1.
fn span(cell: &Node, name: &str) -> usize {
    let value = cell.attr(name);
    let value = value.as_deref().unwrap_or_default().trim_start().trim_start_matches('+');
    match value.split(|c: char| !c.is_ascii_digit()).next() {
        None | Some("") => 1,
        Some(digits) => digits.parse().unwrap_or(usize::MAX),
    }
}

fn line(cells: &[&str]) -> String {
    format!("| {} |", cells.join(" | "))
}

/// Replaces the line breaks and escapes the bars, either of which would end a cell.
fn one_line(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let (mut cell, mut is_escaped) = (String::new(), false);
    for character in lines.join("<br>").chars() {
        if character == '|' && !is_escaped {
            cell.push('\\');
        }
        is_escaped = character == '\\' && !is_escaped;
        cell.push(character);
    }
    cell
}

#[cfg(test)]
mod tests {
    use super::NOT_ALIGNED;
    use crate::markdown::convert;

    fn table(rows: &str) -> String {
        convert(&format!("<table>{rows}</table>")).unwrap()
    }

    /// The lines of the table, without the one under the header.
    fn lines(rows: &str) -> Vec<String> {
        table(rows).lines().filter(|line| !line.starts_with("| - |")).map(String::from).collect()
    }

    #[test]
    fn row_headers_keep_their_column() {
        assert_eq!(
            table(
                "<thead><tr><th>Option<th>Default<th>Max<tbody><tr><th scope=row>timeout<td>30<td>600"
            ),
            "| Option | Default | Max |\n| - | - | - |\n| timeout | 30 | 600 |"
        );
        assert_eq!(
            lines("<tr><th>Version<td>4.2<tr><th>License<td>MIT"),
            ["|  |  |", "| Version | 4.2 |", "| License | MIT |"]
        );
        assert_eq!(lines("<tr><td><th>A<tr><th>x<td>1"), ["|  | A |", "| x | 1 |"]);
    }

    #[test]
    fn a_table_without_headers_keeps_its_empty_cells() {
        assert_eq!(
            lines("<tr><td>a<td><td>c<tr><td>1<td>2"),
            ["|  |  |  |", "| a |  | c |", "| 1 | 2 |  |"]
        );
        assert_eq!(table("<tr><td><td>"), "");
    }

    #[test]
    fn the_caption_comes_first_and_the_footer_last() {
        assert_eq!(
            lines(
                "<caption>Sales</caption><tfoot><tr><td>sum<td>3<tbody><tr><td>a<td>3<thead><tr><td>K<td>V"
            ),
            ["Sales", "", "| K | V |", "| a | 3 |", "| sum | 3 |"]
        );
    }

    #[test]
    fn a_cell_is_repeated_in_the_slots_that_it_spans() {
        assert_eq!(
            lines(
                "<thead><tr><th rowspan=2>A<th colspan=2>B<tr><th>x<th>y<tbody><tr><td>1<td rowspan=2 colspan=' 2px'>r<tr><td>2<tr><td colspan=99>note"
            ),
            ["| A | B | B |", "| A | x | y |", "| 1 | r | r |", "| 2 | r | r |", "| note |  |  |"]
        );
        let long = "x".repeat(101);
        assert_eq!(
            lines(&format!("<tr><th>A<th>B<th>C<tr><td rowspan=2 colspan=2>{long}<td>1<tr><td>2"))
                [1..],
            [format!("| {long} | ← | 1 |"), "| ↑ | ← | 2 |".into()]
        );
    }

    #[test]
    fn faulty_spans_lose_no_cell() {
        for rowspan in ["0", "99999999999999999999999"] {
            assert_eq!(
                lines(&format!(
                    "<tr><td rowspan={rowspan}>r<td colspan=0>1<tr><td rowspan=-1>2<tbody><tr><td>a<td>b"
                ))[1..],
                ["| r | 1 |", "| r | 2 |", "| a | b |"]
            );
        }
        assert_eq!(
            lines("<tr><td>a<td rowspan=2>b<td>c<tr><td colspan=2>d<td>e")[1..],
            ["| a | b | c |", "| d | b | e |"]
        );
    }

    #[test]
    fn huge_spans_cannot_make_the_result_huge() {
        assert_eq!(lines("<tr><td colspan=4000000000>a<td>b")[1..], ["| a | b |"]);
        for rows in [
            "<tr><td rowspan=0 colspan=1000>x<td>x".repeat(5000),
            "<td>x".repeat(5000) + &"<tr><td>x".repeat(5000),
        ] {
            let markdown = table(&rows);
            let cells = markdown.strip_prefix(NOT_ALIGNED).unwrap();
            assert_eq!(cells.matches('x').count(), 10_000);
            assert!(cells.len() < rows.len());
        }
    }

    #[test]
    fn blocks_and_bars_stay_inside_their_cell() {
        assert_eq!(
            lines(r"<tr><th>A<th>B<tr><td><p>a|b<p>c<br>d<td><code>x\y|z</code>")[1],
            r"| a\|b<br>c<br>d | `x\y\|z` |"
        );
        assert_eq!(
            lines("<tr><th>A<th>B<tr><td><table><tr><th>k<tr><td>v</table><td>2")[1],
            r"| \| k \|<br>\| - \|<br>\| v \| | 2 |"
        );
    }

    #[test]
    fn a_table_that_arranges_the_page_becomes_blocks() {
        assert_eq!(
            table("<tr><td>menu<td><h1>Title</h1><table><tr><th>k<th>v<tr><td>1<td>2</table>end"),
            "menu\n\n# Title\n\n| k | v |\n| - | - |\n| 1 | 2 |\n\nend"
        );
        assert_eq!(table("<tr><td>1<td><pre>a\n  b</pre>"), "1\n\n```\na\n  b\n```");
        assert_eq!(convert("<table role=presentation><tr><td>a<td>b").unwrap(), "a\n\nb");
    }

    #[test]
    fn tables_count_towards_the_limit_on_depth() {
        assert_eq!(convert(&("<table><tr><td>".repeat(50) + "x")).unwrap(), "x");
        assert_eq!(convert(&"<table><tr><td>".repeat(1000)), None);
        assert_eq!(convert(&format!("<table><tr><td>{}", "<span>".repeat(4900))), None);
    }
}
