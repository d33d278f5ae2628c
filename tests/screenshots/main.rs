//! Pictures of the real console on the demo, as SVG.
//!
//! `cargo test --test screenshots` writes the README's. With `-- DIRECTORY` it also writes every view
//! there, in every theme and at two sizes.

#[path = "../support/mod.rs"]
mod support;

mod svg;

use std::fs;
use std::path::Path;
use std::time::Duration;

use support::*;

const VIEWS: [(&str, &str); 16] = [
    ("flows", "1"),
    ("source", "g\r"),
    ("channel", "l"),
    ("sink", "l"),
    ("tap", "t"),
    ("hosts", "2"),
    ("timeline", "3"),
    ("log", "4"),
    ("system", "5"),
    ("dirty", "d"),
    ("discard", "x"),
    ("verdict", "nv"),
    ("help", "?"),
    ("lab", "L"),
    ("reload", "1R"),
    ("reset", "nGkkroldest\r"),
];

fn main() {
    let scratch = Scratch::new();
    // Outside the scratch directory, whose long path would be in the picture.
    let temporary = std::env::temp_dir().display().to_string();
    let open =
        |arguments: &str, size| Terminal::open_with(&scratch, arguments, size, &[("TMPDIR", &temporary)]);
    let ctl = |arguments: &str| assert_eq!(scratch.run(&format!("ctl --state-dir state {arguments}")).0, 0);
    let mut demo = open("demo --state-dir state", (132, 45));
    demo.expect("up 1m15s");
    ctl("pause standby");
    ctl("lab failover");
    demo.expect("STALLED 30s");
    fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/console.svg"), demo.with_screen(svg::draw))
        .unwrap();

    if let Some(directory) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) {
        fs::create_dir_all(&directory).unwrap();
        let themes = ["dark", "light", "colour-blind", "ascii"];
        let mut consoles: Vec<_> = (themes.into_iter())
            .flat_map(|theme| [(80, 24), (160, 50)].map(|size| (theme, size)))
            .map(|(theme, size)| {
                (
                    format!("{theme}-{}", size.0),
                    open(&format!("attach --state-dir state --theme {theme}"), size),
                )
            })
            .collect();
        for (_, console) in consoles.iter() {
            drop(console.expect("Flows"));
        }
        for (number, (view, keys)) in VIEWS.into_iter().enumerate() {
            for (_, console) in consoles.iter_mut() {
                console.press(keys);
            }
            std::thread::sleep(Duration::from_millis(1200));
            for (name, console) in &consoles {
                fs::write(
                    format!("{directory}/{name}-{number:02}-{view}.svg"),
                    console.with_screen(svg::draw),
                )
                .unwrap();
            }
        }
    }
    demo.press("qy");
    demo.expect_clean_exit();
}
