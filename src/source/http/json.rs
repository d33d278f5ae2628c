//! Flume's JSON events. Senders rely on Gson's leniency, which no JSON crate has together with
//! numbers kept as written: single quotes, names and words without quotes, and line ends in strings.

use std::borrow::Cow;

use crate::event::{Batch, BatchBuilder, Headers};
use crate::java::Charset;
use crate::wire::rpc::{MAX_EVENTS_PER_CALL, MAX_HEADERS_PER_CALL};

/// For members that are passed over, since events themselves are flat.
const MAX_DEPTH: usize = 64;

type Parsed<T> = Result<T, &'static str>;

/// Bodies are stored in `charset`. An error gives the place.
pub fn parse(text: &str, charset: Charset) -> Result<Batch, String> {
    let mut reader = Reader { rest: text.trim_start_matches('\u{feff}'), header_count: 0 };
    let mut batch = BatchBuilder::default();
    let mut last_headers = Headers::default();
    let events = reader.list(['[', ']'], "an array of events", |reader| {
        if batch.len() == MAX_EVENTS_PER_CALL {
            return Err("ended, having a million events,");
        }
        let (headers, body) = reader.event()?;
        if headers != last_headers {
            last_headers = headers;
        }
        batch.push(&last_headers, &charset.encode(&body));
        Ok(())
    });
    match events.and_then(|()| reader.peek().map_or(Ok(()), |_| Err("nothing after the array"))) {
        Ok(()) => Ok(batch.finish()),
        Err(expected) => {
            Err(format!("the JSON should have {expected} at byte {}", text.len() - reader.rest.len()))
        }
    }
}

struct Reader<'a> {
    rest: &'a str,
    header_count: usize,
}

impl<'a> Reader<'a> {
    fn event(&mut self) -> Parsed<(Headers, Cow<'a, str>)> {
        let mut pairs = Vec::new();
        let mut body = None;
        let (mut has_body, mut has_other_member) = (false, false);
        self.object("an event, as in {\"body\": \"text\"},", |reader, name| match &*name {
            "body" if std::mem::replace(&mut has_body, true) => Err("one `body` in an event"),
            "body" => reader.scalar().map(|text| body = text),
            "headers" if reader.peek() != Some('n') => {
                reader.object("an object of headers", |reader, name| {
                    reader.header_count += 1;
                    if reader.header_count > MAX_HEADERS_PER_CALL {
                        return Err("ended, having two million headers,");
                    }
                    pairs.extend(reader.scalar()?.map(|value| (name, value)));
                    Ok(())
                })
            }
            _ => {
                has_other_member |= name != "headers";
                reader.skip(0)
            }
        })?;
        // The sender has put its content under another name, and none of it would be kept.
        if has_other_member && body.is_none() {
            return Err("a `body` in the event that ends");
        }
        let count = pairs.len();
        let headers = Headers::from_iter(pairs);
        if headers.iter().len() < count {
            Err("each header once")
        } else {
            Ok((headers, body.unwrap_or_default()))
        }
    }

    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.chars().next()
    }

    fn eat(&mut self, c: char) -> bool {
        self.rest.trim_ascii_start().strip_prefix(c).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, c: char, what: &'static str) -> Parsed<()> {
        if self.eat(c) { Ok(()) } else { Err(what) }
    }

    fn list(
        &mut self,
        [open, close]: [char; 2],
        what: &'static str,
        mut item: impl FnMut(&mut Self) -> Parsed<()>,
    ) -> Parsed<()> {
        self.expect(open, what)?;
        let mut is_first = true;
        while !self.eat(close) {
            if !is_first {
                self.expect(',', "a comma or a closing bracket")?;
            }
            is_first = false;
            item(self)?;
        }
        Ok(())
    }

    fn object(
        &mut self,
        what: &'static str,
        mut member: impl FnMut(&mut Self, Cow<'a, str>) -> Parsed<()>,
    ) -> Parsed<()> {
        self.list(['{', '}'], what, |reader| {
            let name = reader.scalar().map_err(|_| "a name")?.unwrap_or("null".into());
            if !reader.eat('=') {
                reader.expect(':', "a colon")?;
            }
            member(reader, name)
        })
    }

    fn skip(&mut self, depth: usize) -> Parsed<()> {
        match self.peek() {
            _ if depth > MAX_DEPTH => Err("at most 64 levels of nesting"),
            Some('[') => self.list(['[', ']'], "", |reader| reader.skip(depth + 1)),
            Some('{') => self.object("", |reader, _| reader.skip(depth + 1)),
            _ => self.scalar().map(drop),
        }
    }

    /// A string, or a number or word as it is written. Nothing for null.
    fn scalar(&mut self) -> Parsed<Option<Cow<'a, str>>> {
        if let Some(quote @ ('"' | '\'')) = self.peek() {
            self.rest = &self.rest[1..];
            return self.string(quote as u8).map(Some);
        }
        let end = self.rest.find(|c: char| c.is_ascii_whitespace() || "{}[]:,=;#/\\".contains(c));
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        if word.is_empty() { Err("a string or a number") } else { Ok((word != "null").then(|| word.into())) }
    }

    fn string(&mut self, quote: u8) -> Parsed<Cow<'a, str>> {
        let mut text = Cow::Borrowed("");
        loop {
            let end = memchr::memchr2(quote, b'\\', self.rest.as_bytes())
                .ok_or("the end of the string that begins")?;
            let (piece, rest) = self.rest.split_at(end);
            text += piece;
            self.rest = &rest[1..];
            if rest.as_bytes()[0] == quote {
                return Ok(text);
            }
            text.to_mut().push(self.escape().ok_or("a valid escape, and both halves of a surrogate pair,")?);
        }
    }

    fn escape(&mut self) -> Option<char> {
        let letter = self.rest.chars().next().filter(|c| "ubfnrt\"'\\/\n".contains(*c))?;
        self.rest = &self.rest[1..];
        if letter != 'u' {
            return Some("bfnrt".find(letter).map_or(letter, |place| char::from(b"\x08\x0c\n\r\t"[place])));
        }
        let unit = |text: &str| u16::from_str_radix(text.get(..4)?, 16).ok();
        let first = unit(self.rest)?;
        let second = self.rest[4..].strip_prefix("\\u").and_then(unit);
        let c = char::decode_utf16([first].into_iter().chain(second)).next()?.ok()?;
        self.rest = &self.rest[if c.len_utf16() == 2 { 10 } else { 4 }..];
        Some(c)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{damaged, seeded};

    fn shown(text: &str) -> Result<Vec<String>, String> {
        let batch = parse(text, Charset::UTF_8)?;
        Ok(batch
            .iter()
            .map(|event| format!("{} {}", event.headers, String::from_utf8_lossy(event.body)))
            .collect())
    }

    #[test]
    fn what_gson_accepts() {
        let text = r#"[{}, {headers: {n: 1.50, 'q': true, gone: null}, other: [{"a": []}], body: '\ud83d\ude00\n'},
            {"headers": null, "body": 7}]"#;
        assert_eq!(shown(text).unwrap(), ["{} ", "{n=1.50, q=true} 😀\n", "{} 7"]);
    }

    #[test]
    fn an_error_says_what_should_be_where() {
        assert_eq!(
            shown(r#"[{"body": {}}]"#).unwrap_err(),
            "the JSON should have a string or a number at byte 10"
        );
        let deep = format!("[{{a:{}", "[".repeat(100_000));
        for text in ["", "{}", "[{},]", "[{}] x", r#"[{"body":"a"#, "[{headers:{a:1,a:2}}]", &deep] {
            assert!(shown(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_event_whose_content_would_not_be_kept_is_refused() {
        let cases = [
            (r#"[{"message":"order 1"}]"#, "a `body` in the event that ends at byte 22"),
            (r#"[{"Body":"order 2","body":null}]"#, "a `body` in the event"),
            (r#"[{"body":"a","body":"b"}]"#, "one `body`"),
            (r#"[{"body":"x\ud83dy"}]"#, "both halves of a surrogate pair"),
        ];
        for (text, cause) in cases {
            assert!(shown(text).is_err_and(|error| error.contains(cause)), "{text}: {:?}", shown(text));
        }
        assert_eq!(shown(r#"[{"headers":null},{"headers":{"a":"1"}}]"#).unwrap(), ["{} ", "{a=1} "]);
    }

    #[test]
    fn tiny_events_and_headers_cannot_multiply_a_request_in_memory() {
        let events = format!("[{}{{}}]", "{},".repeat(MAX_EVENTS_PER_CALL));
        assert!(shown(&events).unwrap_err().contains("a million events"));
        let headers = format!("[{{headers:{{{}a:null}}}}]", "a:null,".repeat(MAX_HEADERS_PER_CALL));
        assert!(shown(&headers).unwrap_err().contains("two million headers"));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn strict_json_is_read_exactly_and_damage_never_panics(
            events in prop::collection::vec((prop::collection::btree_map(".{0,4}", "(?s).{0,6}", 0..3), "(?s).{0,12}"), 0..4),
            damage: u64,
        ) {
            let json = events.iter().map(|(headers, body)| serde_json::json!({"headers": headers, "body": body}));
            let text = serde_json::Value::from_iter(json).to_string();
            let expected = events.into_iter().map(|(headers, body)| format!("{} {body}", Headers::from_iter(headers)));
            prop_assert_eq!(shown(&text), Ok(expected.collect()));
            let _ = shown(&String::from_utf8_lossy(&damaged(text.as_bytes(), damage)));
        }
    }
}
