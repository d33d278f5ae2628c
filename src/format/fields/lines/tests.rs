use proptest::prelude::*;

use super::super::columns::SEPARATOR_HEADER;
use super::super::delimiter::Delimiter;
use super::*;
use crate::event::{Batch, Headers};

fn parser(names: &str) -> Delimited {
    Delimited::new(Delimiter::Text(",".into()), names.split(',').map(String::from).collect())
}

/// A letter for each line, in batches of `size`, and `!` for a stall.
fn marks_with(parser: &Delimited, text: &str, size: usize) -> String {
    let judge = LineJudge::new(parser);
    let batch = Batch::of_bodies(text.split('\n'));
    let mut state = LineState::default();
    let mut letters = String::new();
    for events in Vec::from_iter(batch.iter()).chunks(size) {
        let Judgement { marks, stall } = judge.judge(&mut state, events, true);
        letters.extend(marks.into_iter().map(|mark| match mark {
            Mark::Row => 'R',
            Mark::LeftOut => '-',
            Mark::Doubtful(Doubt::PartOfValue) => 'v',
            Mark::Doubtful(Doubt::AfterOpenQuote) => 'q',
            Mark::Doubtful(Doubt::AfterOtherHeader) => 'h',
            Mark::Doubtful(Doubt::AlmostHeader) => 'a',
            Mark::Doubtful(Doubt::Title) => 't',
        }));
        if stall.is_some() {
            return letters + "!";
        }
    }
    letters
}

fn marks(text: &str, size: usize) -> String {
    marks_with(&parser("sku,name,city"), text, size)
}

#[test]
fn headers_titles_and_empty_rows_are_not_rows() {
    let cases = [
        ("sku,name,city\n\u{feff}\"SKU\", Name , \"city\"\r\nA1,Tea,Paris", "--R"),
        (",,\n\n \n\"\",\"\",\"\"\nA1,,", "----R"),
        ("A1,Tea,Paris\nSales report Q3,,\n,,\nsku,name,city\nA2,,", "Rt--R"),
        (
            "sku,name,town\nA1,name,Paris\n7,name,city\nA1,\"sku,name,city\",x\nA1,x;sku;name;city;y,x",
            "aRRRR",
        ),
        ("A1,Tea,Paris\nCity,SKU,Name\nParis,A1,Tea", "R!"),
        ("city,sku,product", "!"),
        ("sku,name,city,2024", "!"),
        ("sku;name;city", "!"),
        ("\"sku\"\t\"name\"\t\"city\"", "!"),
    ];
    for (text, expected) in cases {
        assert_eq!(marks(text, 100), expected, "{text}");
    }
    assert_eq!(marks_with(&parser(",name,"), "id,name,city\n7,name,x\nname,b,c", 100), "-R!");
    assert_eq!(marks_with(&parser("message"), "Message\nno, message, here\nmessage;x", 100), "-RR");
}

#[test]
fn the_settings_make_every_line_a_row() {
    let mut parser = parser("sku,name,city");
    parser.detects_headers = false;
    parser.quoted = false;
    assert_eq!(marks_with(&parser, "city,sku,name\n,,\nA1,Tea,\"12\nb,c,d\"", 100), "RRRR");
}

#[test]
fn no_line_of_a_value_is_a_row() {
    let address = "A1,Tea,\"12 High St\nFlat 2, Soho, London\n\nUK, Europe, Earth\"\nA2,Jam,Lyon";
    assert_eq!(marks(address, 100), "vvvvR");
    assert_eq!(marks(address, 1), "vqqvR");
    assert_eq!(marks("A1,\"Tea\na,b,c\n\",\"x\nd,\"\",f\ny\"\nA2,Jam,Lyon", 100), "vvvvvR");
    assert_eq!(marks("A1,Tea,\"12\nFlat \"2\" b, Soho, London\nUK\" \nA2,Jam,Lyon", 100), "vvvR");
    assert_eq!(marks("Flat 2, Soho, London\"\nA2,5\" disk,Lyon\nA3,say \"hi\",Lyon", 100), "vRR");
}

#[test]
fn a_quote_that_never_closes_costs_few_rows() {
    assert_eq!(marks("A1,\"Tea,Paris\nA2,Jam,Lyon\nA3,\"Oil\",Nice", 100), "vRR");
    let text = format!("A1,\"Tea,Paris{}", "\nA2,Jam,Lyon".repeat(150));
    assert_eq!(marks(&text, 1000), format!("v{}", "R".repeat(150)));
    assert_eq!(marks(&text, 1), format!("v{}{}", "q".repeat(100), "R".repeat(50)));
    assert_eq!(marks("A1,\"Tea,Paris\nA2,Jam,Lyon\ncity,sku,name", 100), "vq!");
}

#[test]
fn a_header_in_another_order_holds_until_a_header_or_the_settings_fit() {
    let batch = Batch::of_bodies(["city,sku,name", "Paris,A1,Tea", "sku,name,city", "A2,Jam,Lyon"]);
    let events = Vec::from_iter(batch.iter());
    let judge = LineJudge::new(&parser("sku,name,city"));
    let mut state = LineState::default();
    let stall = judge.judge(&mut state, &events, true).stall.unwrap();
    assert!(stall.in_detail().contains("`city,sku,name`") && !stall.as_str().contains("city"));

    let refitted = LineJudge::new(&parser("city,sku,name"));
    assert_eq!(refitted.judge(&mut state.clone(), &events[1..2], true).marks, [Mark::Row]);
    let misled = Mark::Doubtful(Doubt::AfterOtherHeader);
    assert_eq!(judge.judge(&mut state, &events[1..], true).marks, [misled, Mark::LeftOut, Mark::Row]);
    assert_eq!(judge.judge(&mut state, &events, false).marks, [misled, misled, Mark::LeftOut, Mark::Row]);
}

#[test]
fn a_whole_record_has_its_own_separator_and_no_quote_stays_open() {
    let headers = Headers::from_iter([(SEPARATOR_HEADER, ";")]);
    let events = ["sku;name;city", "A1;\"Tea", "A2;27\";x"]
        .map(|body| Event { headers: &headers, body: body.as_bytes() });
    let judgement = LineJudge::new(&parser("sku,name,city")).judge(&mut LineState::default(), &events, true);
    assert_eq!(judgement.marks, [Mark::LeftOut, Mark::Row, Mark::Row]);
}

proptest! {
    #![proptest_config(crate::testing::seeded(1024))]

    #[test]
    fn of_any_csv_file_exactly_the_records_of_one_line_are_rows(
        records in proptest::collection::vec(proptest::array::uniform3("[x,\"\n ]{0,6}"), 1..6),
        size in 1..6usize,
    ) {
        let mut lines = Vec::new();
        let mut expected = String::new();
        for [sku, name, city] in records {
            let mut writer = csv::Writer::from_writer(Vec::new());
            writer.write_record([sku, name + "y", city])?;
            let record = String::from_utf8(writer.into_inner()?)?;
            let breaks = record.matches('\n').count();
            expected += &if breaks == 1 { "R".into() } else { "v".repeat(breaks) };
            lines.push(record[..record.len() - 1].to_owned());
        }
        prop_assert_eq!(marks(&lines.join("\n"), size).replace('q', "v"), expected);
    }
}
