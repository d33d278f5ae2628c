//! JSON, which a server keeps in a form of its own: with one member of each name, and with doubles.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::de::IgnoredAny;

/// The servers read a number by multiplying or dividing its digits by a power of ten. That ends at the
/// nearest double only while both are doubles themselves.
const MAX_DIGITS: usize = 15;
const MAX_POWER: i64 = 22;

pub fn check(text: &str) -> Result<(), String> {
    let not_json = |error: serde_json::Error| format!("is not JSON: {error}");
    serde_json::from_str::<IgnoredAny>(text).map_err(not_json)?;
    // The names in each object that is open.
    let mut objects: Vec<HashSet<Cow<str>>> = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.bytes().next() {
        let token;
        (token, rest) = rest.split_at(token_length(rest.as_bytes()));
        match first {
            b'{' => objects.push(HashSet::new()),
            b'}' => drop(objects.pop()),
            b'"' if rest.trim_ascii_start().starts_with(':') => {
                let name = match token.contains('\\') {
                    true => serde_json::from_str::<String>(token).map_err(not_json)?.into(),
                    false => token[1..token.len() - 1].into(),
                };
                if objects.last_mut().is_some_and(|names| !names.insert(name)) {
                    return Err("has two members of one name, and only one would be kept".into());
                }
            }
            b'-' | b'0'..=b'9' if !is_kept(token) => {
                return Err("has a number that the server may round; a text column would keep it".into());
            }
            _ => {}
        }
    }
    Ok(())
}

/// In well-formed JSON: of a string or a number, and otherwise one byte.
fn token_length(json: &[u8]) -> usize {
    match json[0] {
        b'"' => {
            let mut end = 1;
            while json[end] != b'"' {
                end += if json[end] == b'\\' { 2 } else { 1 };
            }
            end + 1
        }
        b'-' | b'0'..=b'9' => {
            json.iter().take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)).count()
        }
        _ => 1,
    }
}

fn is_kept(number: &str) -> bool {
    if number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok() {
        return true;
    }
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let Ok(exponent) = exponent.parse::<i32>() else { return false };
    let after_point = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let count = digits.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    count <= MAX_DIGITS && (i64::from(exponent) - after_point as i64).abs() <= MAX_POWER
}
