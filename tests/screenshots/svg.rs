//! A terminal's cells as SVG. Lines, bars and dots are shapes, so that they join in any font.

use vt100::{Cell, Color, Screen};

const WIDTH: f64 = 9.0;
const HEIGHT: f64 = 18.0;
const MARGIN: f64 = 10.0;

pub fn draw(screen: &Screen) -> String {
    let (mut backs, mut shapes, mut texts) = (String::new(), String::new(), String::new());
    let cell = |row: u16, column: u16| screen.cell(row, column);
    let rows = (0..).take_while(|row| cell(*row, 0).is_some()).count() as u16;
    let columns = (0..).take_while(|column| cell(0, *column).is_some()).count() as u16;
    let (_, base) = colours(cell(0, 0).unwrap());
    for row in 0..rows {
        let y = f64::from(row) * HEIGHT;
        let cells = (0..columns).map(|column| (f64::from(column) * WIDTH, cell(row, column).unwrap()));
        let cells: Vec<_> = cells.filter(|(_, cell)| !cell.is_wide_continuation()).collect();
        for run in cells
            .chunk_by(|(_, one), (_, other)| colours(one) == colours(other) && one.bold() == other.bold())
        {
            let ((start, first), (end, last)) = (run[0], run[run.len() - 1]);
            let (front, back) = colours(first);
            if back != base {
                let width = end - start + WIDTH * if last.is_wide() { 2.0 } else { 1.0 };
                backs += &format!(r#"<path fill="{back}" d="{}"/>"#, rectangle(start, y, width, HEIGHT));
            }
            let (mut strokes, mut fills, mut letters) = (String::new(), String::new(), String::new());
            for (x, cell) in run {
                match cell.contents().chars().next().unwrap_or(' ') {
                    ' ' => {}
                    c if let Some(path) = stroke(c, *x, y) => strokes += &path,
                    c if let Some(path) = fill(c, *x, y) => fills += &path,
                    _ => {
                        let letter = cell.contents().replace('&', "&amp;").replace('<', "&lt;");
                        letters += &format!(r#"<tspan x="{x}">{letter}</tspan>"#);
                    }
                }
            }
            if !strokes.is_empty() {
                shapes += &format!(r#"<path fill="none" stroke="{front}" d="{strokes}"/>"#);
            }
            if !fills.is_empty() {
                shapes += &format!(r#"<path fill="{front}" d="{fills}"/>"#);
            }
            if !letters.is_empty() {
                let weight = if first.bold() { r#" font-weight="bold""# } else { "" };
                texts += &format!("<text y=\"{}\" fill=\"{front}\"{weight}>{letters}</text>\n", y + 14.0);
            }
        }
    }
    let width = f64::from(columns) * WIDTH + 2.0 * MARGIN;
    let height = f64::from(rows) * HEIGHT + 2.0 * MARGIN;
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<rect width="100%" height="100%" rx="8" fill="{base}"/>
<g transform="translate({MARGIN} {MARGIN})" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="14.5">
{backs}
{shapes}
{texts}</g>
</svg>
"#
    )
}

fn rectangle(x: f64, y: f64, width: f64, height: f64) -> String {
    format!("M{x} {y}h{width}v{height}h-{width}z")
}

fn stroke(c: char, x: f64, y: f64) -> Option<String> {
    let (middle, level, right, bottom) = (x + WIDTH / 2.0, y + 9.5, x + WIDTH, y + HEIGHT);
    let corner = |from, bend, to| format!("M{middle} {from}V{}Q{middle} {level} {to} {level}", level + bend);
    Some(match c {
        '─' => format!("M{x} {level}h{WIDTH}"),
        '│' => format!("M{middle} {y}v{HEIGHT}"),
        '├' => format!("M{middle} {y}v{HEIGHT}M{middle} {level}H{right}"),
        '┤' => format!("M{middle} {y}v{HEIGHT}M{middle} {level}H{x}"),
        '╭' => corner(bottom, 4.5, right),
        '╮' => corner(bottom, 4.5, x),
        '╰' => corner(y, -4.5, right),
        '╯' => corner(y, -4.5, x),
        _ => return None,
    })
}

fn fill(c: char, x: f64, y: f64) -> Option<String> {
    let dots = |places: &mut dyn Iterator<Item = (u8, u8)>, size| {
        places
            .map(|(column, row)| {
                rectangle(x + 1.0 + 4.5 * f64::from(column), y + 1.0 + 4.5 * f64::from(row), size, size)
            })
            .collect()
    };
    let braille = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)].into_iter();
    Some(match c {
        '▁'..='█' => {
            let height = HEIGHT * f64::from(u32::from(c) - u32::from('▀')) / 8.0;
            rectangle(x, y + HEIGHT - height, WIDTH, height)
        }
        '▌' => rectangle(x, y, WIDTH / 2.0, HEIGHT),
        '┃' => rectangle(x + 3.0, y, 3.0, HEIGHT),
        '░' => dots(&mut braille.clone(), 2.0),
        '⠀'..='⣿' => dots(
            &mut (0..).zip(braille).filter(|(bit, _)| u32::from(c) >> bit & 1 == 1).map(|(_, place)| place),
            2.5,
        ),
        _ => return None,
    })
}

/// In front and behind, on a terminal that is grey on black.
fn colours(cell: &Cell) -> (String, String) {
    let hex = |colour, default| {
        let [red, green, blue] = match colour {
            Color::Default => [default; 3],
            Color::Rgb(red, green, blue) => [red, green, blue],
            Color::Idx(index @ 232..) => [8 + 10 * (index - 232); 3],
            Color::Idx(index @ 16..) => {
                [36, 6, 1].map(|step| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / step % 6)])
            }
            Color::Idx(index) => [1, 2, 4].map(|bit| if index & bit == 0 { 0 } else { 205 }),
        };
        format!("#{red:02x}{green:02x}{blue:02x}")
    };
    let (front, back) = (hex(cell.fgcolor(), 204), hex(cell.bgcolor(), 0));
    if cell.inverse() { (back, front) } else { (front, back) }
}
