//! Files as people save them give their rows, with no setting but the sink's `serializer`.

use super::*;

fn each_input_gives_its_rows(table: &str, source: impl Fn(&Input) -> String) {
    let database = &*OCEANBASE.exclusive();
    database.sql(&format!(
        "CREATE TABLE {table} (id INT AUTO_INCREMENT PRIMARY KEY, sku TEXT, name TEXT, city TEXT)"
    ));
    let mut expected = String::new();
    for input in INPUTS {
        println!("{}", input.name);
        let scratch = Scratch::new();
        scratch.write(&format!("in/{}", input.name), input.content);
        let sink = sink(database, table, &input.sink_settings());
        let agent = database.agent(&scratch, "a", &flow(&source(input), MEMORY, &sink));
        expected.extend(input.rows.iter().map(|row| row.join("\t") + "\n"));
        let query = format!("SELECT sku, name, city FROM {table} ORDER BY id");
        expect_rows(database, &query, &expected);
        agent.stop();
        assert_eq!(database.sql(&query), expected);
        expect_dirty(&scratch, &[]);
    }
}

#[test]
fn from_spooldir() {
    each_input_gives_its_rows("spooled", |_| "type=spooldir;spoolDir=in".into());
}

#[test]
fn from_taildir() {
    each_input_gives_its_rows("tailed", |input| {
        // A last line without its line feed comes when the file is idle, by default after two minutes.
        let idle = if input.content.ends_with(b"\n") { "" } else { "idleTimeout=200" };
        format!("type=TAILDIR;filegroups=g;filegroups.g=in/.*;positionFile=state/positions.json;{idle}")
    });
}
