//! Values that an event lacks.

use std::collections::BTreeMap;

use super::*;

on_each_engine! {
    an_absent_value_stays_and_a_null_replaces,
    absent_is_the_default_in_a_new_row,
    rows_of_every_shape_keep_their_order,
    sparse_rows_share_a_statement,
}

const UPSERT: &str = "serializer=JSON;serializer.fieldnames=id,item,qty;upsert=true;batchSize=1000";

fn an_absent_value_stays_and_a_null_replaces(database: &Database) {
    let lines = [
        r#"{"id":1,"item":"tea"}"#,
        r#"{"id":1,"qty":3}"#,
        r#"{"id":2,"ITEM":"jam","qty":4}"#,
        r#"{"id":2,"item":null}"#,
        r#"{"id":3}"#,
    ];
    let cases = [
        ("together", "", "1\ttea\t3\n2\tNULL\t4\n3\tNULL\tNULL\n"),
        ("apart", "batchSize=1", "1\ttea\t3\n2\tNULL\t4\n3\tNULL\tNULL\n"),
        ("nulled", "absentIsNull=true", "1\tNULL\t3\n2\tNULL\tNULL\n3\tNULL\tNULL\n"),
    ];
    for (table, settings, expected) in cases {
        database.sql(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, item VARCHAR(9), qty INT)"));
        let settings = UPSERT.replace("batchSize=1000", settings);
        let _running = tail_into(database, table, &settings, &lines);
        expect_rows(database, &format!("SELECT * FROM {table} ORDER BY id"), expected);
    }
}

fn absent_is_the_default_in_a_new_row(database: &Database) {
    database.sql(
        "CREATE TABLE fresh (id INT AUTO_INCREMENT PRIMARY KEY, item VARCHAR(9) NOT NULL, qty INT DEFAULT 7, \
         host VARCHAR(9) NOT NULL DEFAULT 'here', seen TIMESTAMP NOT NULL)",
    );
    let lines = [
        r#"{"qty":1,"seen":"2024-01-01"}"#,
        r#"{"item":"unseen"}"#,
        r#"{"item":"never","seen":null}"#,
        r#"{"item":"tea","seen":"2024-01-01"}"#,
        r#"{"item":"zero","id":0,"qty":null,"seen":"2024-01-01"}"#,
    ];
    let settings = "serializer=JSON;serializer.fieldnames=id,item,qty,seen;header.host=host";
    let (_agent, scratch) = tail_into(database, "fresh", settings, &lines);
    expect_rows(
        database,
        "SELECT id > 0, item, qty, host FROM fresh ORDER BY id",
        "0\tzero\tNULL\there\n1\ttea\t7\there\n",
    );
    expect_dirty(&scratch, &lines[..3]);
}

/// Against a model, in columns that each take another way: required, with a default, plain, and of bits.
fn rows_of_every_shape_keep_their_order(database: &Database) {
    const NAMES: [&str; 4] = ["item", "qty", "note", "flags"];
    database.sql(
        "CREATE TABLE shapes (shop CHAR(1), id INT, item INT NOT NULL, qty INT DEFAULT 7, note VARCHAR(9), flags BIT(16), \
         PRIMARY KEY (shop, id), CHECK (qty <> 13))",
    );
    let mut random = fastrand::Rng::with_seed(17);
    let mut model = BTreeMap::<u32, [Option<u32>; 4]>::new();
    let (mut lines, mut bad) = (Vec::new(), Vec::new());
    for _ in 0..1500 {
        let id = random.u32(0..300);
        let mut row = model.get(&id).copied().unwrap_or([None, Some(7), None, None]);
        let mut object = serde_json::json!({"shop": "a", "id": id});
        for (name, value) in NAMES.into_iter().zip(&mut row) {
            if random.bool() {
                *value = Some(random.u32(0..50)).filter(|_| random.u8(0..20) > 0);
                object[name] = (*value).into();
            }
        }
        lines.push(object.to_string());
        if row[0].is_some() && row[1] != Some(13) {
            model.insert(id, row);
        } else {
            bad.push(object.to_string());
        }
    }
    let settings = UPSERT.replace("id,item,qty", "shop,id,item,qty,note,flags");
    let (agent, scratch) =
        tail_into(database, "shapes", &settings, &Vec::from_iter(lines.iter().map(String::as_str)));
    let last = r#"{"shop":"a","id":"the end"}"#;
    scratch.append("in/a.log", format!("{last}\n"));
    bad.push(last.into());
    expect_dirty(&scratch, &Vec::from_iter(bad.iter().map(String::as_str)));
    agent.stop();
    let shown = |value: Option<u32>| value.map_or("NULL".into(), |value| value.to_string());
    let expected = model.iter().map(|(id, row)| format!("{id}\t{}\n", row.map(shown).join("\t")));
    expect_rows(
        database,
        "SELECT id, item, qty, note, flags + 0 FROM shapes ORDER BY id",
        &String::from_iter(expected),
    );
}

fn sparse_rows_share_a_statement(database: &Database) {
    database.sql(
        "CREATE TABLE sparse (id INT PRIMARY KEY, item VARCHAR(9), qty INT, sent TIMESTAMP(6) DEFAULT CURRENT_TIMESTAMP(6))",
    );
    let pairs = (0..400)
        .flat_map(|id| [format!(r#"{{"id":{id},"item":"tea"}}"#), format!(r#"{{"id":{id},"qty":3}}"#)]);
    let lines = Vec::from_iter(pairs);
    let _running = tail_into(database, "sparse", UPSERT, &Vec::from_iter(lines.iter().map(String::as_str)));
    let whole = "SELECT COUNT(*) FROM sparse WHERE item = 'tea' AND qty = 3";
    wait_until("every row is whole", || database.sql(whole) == "400\n");
    // All rows of a statement have the same time.
    assert_eq!(database.sql("SELECT COUNT(DISTINCT sent) < 20 FROM sparse"), "1\n");
}
