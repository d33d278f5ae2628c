use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::cdc::{Kind, Table, TableName};

fn replicat(text: &str) -> (Replicat, Vec<String>) {
    let mut findings = Findings::default();
    let replicat = Replicat::of(syntax::parse("r.prm", text.as_bytes(), &mut findings), &mut findings);
    (replicat, findings.iter().map(ToString::to_string).collect())
}

fn targets(replicat: &Replicat, name: &str) -> Vec<String> {
    let table = Table { name: TableName::parse(name), columns: Vec::new(), charset: None };
    let maps = replicat.maps_of(&table.name).into_iter();
    maps.map(|index| replicat.maps[index].target(&table).unwrap().name.to_string()).collect()
}

const FILE: &str = "replicat rstock -- a comment\nTARGETDB LIBFILE libggjava.so &\n SET property = dirprm/a.props\n\n\
    REPORTCOUNT EVERY 1 MINUTE, RATE\nGroupTransOps 500\nMAP shop.t_?, TARGET lake.t_*;\nIGNOREDELETES\nGETTRUNCATES\n\
    map pdb.shop.*\n  target \"Lake\".*, COLMAP (USEDEFAULTS);MAP \"Shop\".x, TARGET a.b;\nMAPEXCLUDE *.*.tmp*\n";

#[test]
fn a_file_is_read_however_it_was_saved() {
    for text in [FILE.to_owned(), format!("\u{feff}{}", FILE.replace('\n', " \t\r\n"))] {
        let (replicat, findings) = replicat(&text);
        assert_eq!(findings, [""; 0]);
        assert_eq!((&*replicat.group, replicat.group_operations), ("RSTOCK", 500));
        assert_eq!(replicat.properties.as_ref().unwrap().0, Path::new("dirprm/a.props"));
        assert_eq!(replicat.report, Some(Report::Interval(Duration::from_secs(60))));
        let wanted =
            |map: &Map| [Kind::Delete, Kind::Truncate].map(|kind| map.operations.apply(kind).is_some());
        assert_eq!([&replicat.maps[0], &replicat.maps[1]].map(wanted), [[true, false], [false, true]]);
    }
}

#[test]
fn only_a_default_of_discard_has_refused_operations_set_aside() {
    let read = |text| {
        let (replicat, findings) = replicat(text);
        (replicat.discards_refused, findings.len())
    };
    assert_eq!(["REPERROR (DEFAULT, DISCARD)", "reperror default discard"].map(read), [(true, 0); 2]);
    assert_eq!(read("REPERROR (DEFAULT, DISCARD)\nREPERROR (DEFAULT, ABEND)"), (false, 0));
    assert_eq!(["REPERROR (1403, DISCARD)", "REPERROR (DEFAULT, IGNORE)"].map(read), [(false, 1); 2]);
}

#[test]
fn maps_select_and_rename() {
    let file = replicat(FILE).0;
    let everything = Replicat::everything("g");
    let names = ["SHOP.T_A", "SHOP.T_AB", "PDB.SHOP.T_A", "PDB.SHOP.TMP1", "Shop.X", "SHOP.X"];
    assert_eq!(
        names.map(|name| targets(&file, name).join(" ")),
        ["LAKE.T_T_A", "", "Lake.T_A", "", "A.B", ""]
    );
    assert_eq!(["shop.t", "C.S.T"].map(|name| targets(&everything, name).join(" ")), ["shop.t", "C.S.T"]);
}

#[test]
fn what_would_change_the_data_is_an_error_with_its_line_and_tuning_is_a_warning() {
    let cases = [
        ("MAP a.b, TARGET a.b, WHERE (x > 1);", "error: `MAP` has `WHERE`, which is not supported"),
        (
            "MAP a.b, TARGET a.b, COLMAP (USEDEFAULTS, x = @TOKEN('t'));",
            "error: `MAP` has `COLMAP`, which is not supported",
        ),
        ("MAP a.b, TARGET a.b\nMAP c.d, TARGET c.d;", "error: `MAP` lacks its closing `;`"),
        ("MAP b, TARGET b;", "error: `MAP` has `b` where SCHEMA.TABLE or CATALOG.SCHEMA.TABLE belongs"),
        ("MAP a.b, TARGET a.b, KEYCOLS (x;", "error: `MAP` lacks a closing bracket"),
        ("GROUPTRANOPS 5", "error: `GROUPTRANOPS` is not supported; did you mean `GROUPTRANSOPS`?"),
        ("GROUPTRANSOPS 0", "error: `GROUPTRANSOPS` has `0` where a whole number from 1 belongs"),
        ("TRIMSPACES", "error: `TRIMSPACES` is not supported, and leaving it out could change the data"),
        (
            "DECRYPTTRAIL AES128 KEYNAME k",
            "error: `DECRYPTTRAIL` is not supported; an encrypted trail cannot be read",
        ),
        ("SOURCEDEFS <location>", "error: this line has a placeholder in `<...>` that was left unfilled"),
        ("EXTRACT e", "error: `EXTRACT` begins an Extract's file, which is for `flumen extract`"),
        ("TCPFlushBytes 27000", "warning: `TCPFLUSHBYTES` has no effect"),
        ("USERID ogg, PASSWORD secret", "warning: `USERID` has no effect"),
    ];
    for (line, finding) in cases {
        assert_eq!(replicat(&format!("REPLICAT r\n{line}")).1[0], format!("r.prm:2: {finding}"));
    }
}

#[test]
fn an_obeyed_file_is_read_in_place_but_not_for_ever() {
    let directory = tempfile::tempdir().unwrap();
    let [outer, inner] = ["outer.prm", "inner.prm"].map(|name| directory.path().join(name));
    std::fs::write(&outer, format!("REPLICAT r\nOBEY {}\nMAP a.b, TARGET a.b;", inner.display())).unwrap();
    std::fs::write(&inner, "IGNOREINSERTS\nMAXTRANSOPS 7").unwrap();
    let mut findings = Findings::default();
    let replicat = Replicat::read(&outer, &mut findings);
    assert_eq!((replicat.max_operations, replicat.maps[0].operations.apply(Kind::Insert)), (Some(7), None));

    std::fs::write(&inner, format!("OBEY {0}\nOBEY {0}", inner.display())).unwrap();
    Replicat::read(&outer, &mut findings);
    assert!(findings.errors().next().unwrap().message.ends_with("does a file obey itself?"));
}

proptest! {
    #![proptest_config(crate::testing::seeded(128))]

    #[test]
    fn a_damaged_file_keeps_a_map_or_has_an_error(seed: u64) {
        let (replicat, findings) = replicat(&String::from_utf8_lossy(&crate::testing::damaged(FILE.as_bytes(), seed)));
        prop_assert!(!replicat.maps.is_empty() || findings.iter().any(|finding| finding.contains("error")));
    }
}
