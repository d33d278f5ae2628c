//! The text of a parameter file to its statements, with `OBEY` files read in place.

use std::collections::VecDeque;
use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::cdc::table::unquoted;
use crate::config::{self, Findings, Origin};
use crate::text::excerpt;

/// Also what ends a file that obeys itself.
const MAX_FILES: usize = 100;

#[derive(Debug)]
pub struct Statement {
    /// In upper case.
    pub keyword: String,
    /// Names, quoted texts and brackets. Commas and equals signs only separate them.
    words: VecDeque<String>,
    pub origin: Origin,
}

/// An error continues a sentence that begins with the statement's keyword.
impl Statement {
    pub fn next(&mut self) -> Option<String> {
        self.words.pop_front()
    }

    pub fn word(&mut self, what: &str) -> Result<String, String> {
        self.next().ok_or_else(|| format!("lacks {what}"))
    }

    /// A word without the quotes around it.
    pub fn text(&mut self, what: &str) -> Result<String, String> {
        let word = self.word(what)?;
        let literal = word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        Ok(literal.map(|text| text.replace("''", "'")).or_else(|| unquoted(&word)).unwrap_or(word))
    }

    pub fn count(&mut self) -> Result<u64, String> {
        let word = self.word("a number")?;
        let count = word.parse::<u32>().ok().filter(|&count| count > 0);
        count
            .map(u64::from)
            .ok_or_else(|| format!("has `{}` where a whole number from 1 belongs", excerpt(&word)))
    }

    /// Takes the next word if it is this one.
    pub fn accept(&mut self, wanted: &str) -> bool {
        self.words.pop_front_if(|word| word.eq_ignore_ascii_case(wanted)).is_some()
    }

    /// Names in brackets.
    pub fn list(&mut self) -> Result<Vec<String>, String> {
        if !self.accept("(") {
            return Err("lacks a list in brackets".into());
        }
        std::iter::from_fn(|| (!self.accept(")")).then(|| self.text("a closing bracket"))).collect()
    }

    pub fn end(&mut self) -> Result<(), String> {
        self.next().map_or(Ok(()), |word| Err(unsupported_option(&word)))
    }

    pub fn warn(&self, findings: &mut Findings, message: impl Display) {
        findings.warn(&self.origin, format!("`{}` {message}", self.keyword));
    }

    pub fn error(&self, findings: &mut Findings, message: impl Display) {
        findings.error(&self.origin, format!("`{}` {message}", excerpt(&self.keyword)));
    }

    /// For a keyword that the reader has no use for: warns if it cannot change the data, and fails otherwise.
    pub fn warn_or_refuse(&self, known: &'static str, findings: &mut Findings) -> Result<(), String> {
        const HARMLESS: &str = "ALLOCFILES ALLOWDUPTARGETMAP ALLOWNOOPUPDATES ASSUMETARGETDEFS BATCHSQL CACHEMGR \
            CHECKPOINTSECS DBOPTIONS DDL DDLERROR DDLOPTIONS DISCARDFILE DISCARDROLLOVER DYNAMICRESOLUTION EOFDELAY \
            EOFDELAYCSECS FLUSHCSECS FLUSHSECS GETENV HANDLECOLLISIONS JVMOPTIONS NODYNAMICRESOLUTION \
            NOHANDLECOLLISIONS NUMFILES REPORT REPORTCOUNT REPORTROLLOVER RMTHOSTOPTIONS SETENV SOURCEDB \
            STATOPTIONS TCPBUFSIZE TCPFLUSHBYTES TCPSOURCETIMER USERID USERIDALIAS WILDCARDRESOLVE";
        if HARMLESS.split(' ').any(|keyword| keyword == self.keyword) {
            self.warn(findings, "has no effect");
            return Ok(());
        }
        Err(match config::nearest(&self.keyword, known.split(' ')) {
            Some(meant) => format!("is not supported; did you mean `{meant}`?"),
            None => "is not supported, and leaving it out could change the data".into(),
        })
    }

    /// For telling whether a reload has changed anything.
    pub fn checksum(&self, earlier: u32) -> u32 {
        crc32c::crc32c_append(earlier, format!("{} {:?}", self.keyword, self.words).as_bytes())
    }
}

pub fn unsupported_option(word: &str) -> String {
    match word.to_uppercase().as_str() {
        "MAP" | "TABLE" => "lacks its closing `;`".into(),
        _ => format!("has `{}`, which is not supported", excerpt(word)),
    }
}

/// Reports a statement that the file must have, unless an earlier error may be why it is absent.
pub fn require(is_present: bool, statement: &str, path: &Path, findings: &mut Findings) {
    if !is_present && findings.errors().next().is_none() {
        findings.error(&Origin::of(path), format!("the file has no {statement} statement"));
    }
}

pub fn read(path: &Path, findings: &mut Findings) -> Vec<Statement> {
    let mut pending = VecDeque::from(read_one(path, findings));
    let mut statements = Vec::new();
    let mut files = 1;
    while let Some(mut statement) = pending.pop_front() {
        if !["OBEY", "INCLUDE"].contains(&statement.keyword.as_str()) {
            statements.push(statement);
            continue;
        }
        files += 1;
        match statement.text("a file") {
            Ok(_) if files > MAX_FILES => {
                statement.error(findings, format!("goes beyond {MAX_FILES} files; does a file obey itself?"));
                break;
            }
            Ok(file) if Path::new(&file).is_file() => {
                for inner in read_one(file.as_ref(), findings).into_iter().rev() {
                    pending.push_front(inner);
                }
            }
            Ok(file) => statement.error(findings, format!("names {file}, which is not a file")),
            Err(cause) => statement.error(findings, cause),
        }
    }
    statements
}

fn read_one(path: &Path, findings: &mut Findings) -> Vec<Statement> {
    let bytes = config::read_file(path, findings).unwrap_or_default();
    parse(&path.display().to_string(), &bytes, findings)
}

pub fn parse(file: &str, bytes: &[u8], findings: &mut Findings) -> Vec<Statement> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"--.*|(?:"[^"]*"|'[^']*'|[^\s,=;()"'])+|[;()"']"#).expect("a valid pattern")
    });
    let file: Arc<str> = file.into();
    let origin = |line| Origin { file: file.clone(), line: Some(line) };
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
        findings.error(&origin(1), "the file is UTF-16; save it as UTF-8");
        return Vec::new();
    }
    let mut statements = Vec::new();
    let mut open = None::<Statement>;
    let ends_at_semicolon = |statement: &Statement| ["MAP", "TABLE"].contains(&statement.keyword.as_str());
    for (number, line) in (1..).zip(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').lines()) {
        let mut words: Vec<_> = WORD.find_iter(line).map(|word| word.as_str()).collect();
        words.pop_if(|word| word.starts_with("--"));
        if words.first().is_some_and(|word| word.eq_ignore_ascii_case("COMMENT")) {
            continue;
        }
        if let Some(cause) = words.iter().find_map(|word| syntax_error(word)) {
            findings.error(&origin(number), cause);
        }
        let is_continued = words.last().is_some_and(|word| word.ends_with('&'));
        if let Some(last) = words.last_mut() {
            *last = last.trim_end_matches('&');
        }
        for word in words.into_iter().filter(|word| !word.is_empty()) {
            match &mut open {
                _ if word == ";" => statements.extend(open.take()),
                Some(statement) => statement.words.push_back(word.to_owned()),
                None => {
                    let keyword = word.to_uppercase();
                    open = Some(Statement { keyword, words: VecDeque::new(), origin: origin(number) });
                }
            }
        }
        if !is_continued && !open.as_ref().is_some_and(ends_at_semicolon) {
            statements.extend(open.take());
        }
    }
    match open {
        Some(open) if ends_at_semicolon(&open) => open.error(findings, "lacks its closing `;`"),
        open => statements.extend(open),
    }
    statements
}

fn syntax_error(word: &str) -> Option<&'static str> {
    match word {
        "\"" | "'" => Some("a quote is not closed on this line"),
        _ if word.contains('\u{fffd}') => {
            Some("this line holds a byte that is not UTF-8; save the file as UTF-8")
        }
        _ if word.starts_with(['“', '”', '‘', '’']) => {
            Some("this line has curly quotes; write straight ones")
        }
        _ if word.starts_with('<') && word[1..].starts_with(char::is_alphabetic) => {
            Some("this line has a placeholder in `<...>` that was left unfilled")
        }
        _ => None,
    }
}
