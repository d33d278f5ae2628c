//! Masks secrets by their value, in whatever text they turn up.
//!
//! Reading a configuration makes its secrets known here, for the life of the process. Text is masked where it
//! leaves for people: in findings, probes, replies, the log and standard error.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::{Bound, Range};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use regex::Regex;

pub const MASK: &str = "********";

/// A shorter value would match ordinary figures and words.
const MIN_BYTES: usize = 4;
/// A shorter value is masked only where it is a whole word.
const DISTINCT_BYTES: usize = 8;
/// They are in so many paths and messages that masking would give them away.
const OWN_WORDS: [&str; 2] = ["flume", "password"];

static KNOWN: RwLock<Secrets> = RwLock::new(Secrets { values: BTreeSet::new(), first_bytes: 0 });

pub fn remember(secret: &str) {
    // Unit tests share one process, and must not mask each other's messages.
    if !cfg!(test) {
        KNOWN.write().add(secret);
    }
}

/// For a value that is secret as a whole. A list or a URL is taken apart before it is shown, so its parts count too.
pub fn remember_with_parts(secret: &str) {
    remember(secret);
    for item in secret.split(',').map(str::trim) {
        remember(item);
        let Some((_, rest)) = item.split_once("://") else { continue };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let host = authority.rsplit('@').next().unwrap_or_default();
        remember(host.rsplit_once(':').map_or(host, |(name, _)| name));
        remember(path.split('?').next().unwrap_or_default().trim_matches('/'));
    }
}

/// Remembers the logins and queries of the URLs in a setting, in each form in which a peer might echo them.
pub fn remember_in_urls(text: &str) {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    for login in logins(text).map(|place| &text[place]) {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let secret = if login.contains(':') { password } else { user };
        remember(secret);
        remember(&decoded(secret));
        remember(&BASE64_STANDARD.encode(format!("{}:{}", decoded(user), decoded(password))));
    }
    for parameter in secret_parameters(text).map(|place| &text[place]) {
        remember(parameter);
        remember(&decoded(parameter));
    }
    if let Some((_, query)) = text.split_once('?').filter(|_| text.starts_with("http")) {
        remember(query);
    }
}

/// Masks the known secrets, and the login and the secret parameters of any URL.
pub fn mask(text: &str) -> Cow<'_, str> {
    KNOWN.read().mask(text)
}

/// For the text of an event, where a URL is the sender's and stays as it is.
pub fn mask_known(text: &str) -> Cow<'_, str> {
    KNOWN.read().mask_with(text, Vec::new())
}

pub fn mask_in_place(text: &mut String) {
    if let Cow::Owned(masked) = mask(text) {
        *text = masked;
    }
}

/// What to mask where a program echoes its command line, in which any argument can be a password. The program's
/// name stays, as do plain paths, and plain words that are not the value of an option or a variable.
pub fn of_command(command: &str) -> Secrets {
    let mut secrets = Secrets::default();
    for line in command.lines().map(str::trim).filter(|line| line.contains(char::is_whitespace)) {
        secrets.add(line);
    }
    // A shell echoes words as they are written, and a program as the shell has unquoted them.
    secrets.add_arguments(command.split(|c: char| c.is_whitespace() || "'\"`;|&<>()".contains(c)));
    secrets.add_arguments(shlex::split(command).iter().flatten().map(String::as_str));
    secrets
}

fn is_plain_word(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
}

pub fn is_plain_path(word: &str) -> bool {
    word.starts_with('/')
        && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'/' | b'.' | b'_' | b'-'))
}

#[derive(Default)]
pub struct Secrets {
    values: BTreeSet<Vec<u8>>,
    /// A bit for each byte that a value begins with, so that most of a text needs no search.
    first_bytes: u128,
}

fn bit_of(byte: u8) -> u128 {
    1 << (byte % 128)
}

impl Secrets {
    fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        // Findings must be able to name a reference that was left unfilled.
        let is_reference = secret.starts_with("${") && secret.ends_with('}');
        if secret.len() >= MIN_BYTES && !OWN_WORDS.contains(&secret) && !is_reference {
            self.values.insert(secret.into());
            self.first_bytes |= bit_of(secret.as_bytes()[0]);
        }
    }

    fn add_arguments<'a>(&mut self, words: impl Iterator<Item = &'a str>) {
        let mut previous = "";
        for word in words.filter(|word| !word.is_empty()) {
            let is_program = previous.is_empty() && !word.contains('=');
            let is_value =
                (previous.starts_with('-') || previous.ends_with(['=', ':'])) && !word.starts_with('-');
            previous = word;
            if is_program || is_plain_path(word) {
                continue;
            }
            if is_value || !is_plain_word(word) {
                self.add(word);
            }
            for value in word.split(['=', ':', '@', ',']).skip(1) {
                self.add(value);
            }
            // As in `-pVALUE`.
            if word.starts_with('-') && !word.starts_with("--") {
                self.add(word.get(2..).unwrap_or_default());
            }
        }
    }

    /// Where the longest secret that begins at `start` lies. The cost hardly grows with the number of secrets.
    fn longest_at(&self, text: &str, start: usize) -> Option<Range<usize>> {
        let mut rest = &text.as_bytes()[start..];
        while rest.len() >= MIN_BYTES {
            let nearest =
                self.values.range::<[u8], _>((Bound::Unbounded, Bound::Included(rest))).next_back()?;
            let common = nearest.iter().zip(rest).take_while(|(one, other)| one == other).count();
            let place = start..start + common;
            if common < nearest.len() {
                rest = &rest[..common];
            } else if common >= DISTINCT_BYTES || is_whole_word(text, &place) {
                return Some(place);
            } else {
                rest = &rest[..common - 1];
            }
        }
        None
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask_with(text, logins(text).chain(secret_parameters(text)).collect())
    }

    /// All places are found before any is masked, so that a secret which overlaps another leaves no rest.
    fn mask_with<'a>(&self, text: &'a str, mut places: Vec<Range<usize>>) -> Cow<'a, str> {
        for (start, byte) in text.bytes().enumerate() {
            if self.first_bytes & bit_of(byte) != 0 {
                places.extend(self.longest_at(text, start));
            }
        }
        if places.is_empty() {
            return text.into();
        }
        places.sort_by_key(|place| place.start);
        let mut masked = String::new();
        let mut done = 0;
        for place in places {
            if place.start >= done {
                masked.extend([&text[done..place.start], MASK]);
            }
            done = done.max(place.end);
        }
        (masked + &text[done..]).into()
    }
}

fn is_whole_word(text: &str, place: &Range<usize>) -> bool {
    let is_in_word = |c: char| c.is_ascii_alphanumeric();
    !text[..place.start].ends_with(is_in_word) && !text[place.end..].starts_with(is_in_word)
}

/// What stands between `://` and `@`. A password may have a bare `@` or `/`, as the keys of S3 do.
fn logins(text: &str) -> impl Iterator<Item = Range<usize>> {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            // An address with a port and a path has no login, whatever `@` follows.
            r"(?-u:(?:hdfs|https?)://[\w.-]+:[0-9]{1,5}/)",
            r"|://([^\t\n /:\[]*:[^\t\n ]*|[^\t\n /]+)@",
        ))
        .expect("a valid pattern")
    });
    let found = text.contains('@').then(|| LOGIN.captures_iter(text)).into_iter().flatten();
    found.filter_map(|found| Some(found.get(1)?.range()))
}

/// The values of parameters such as `?password=`.
fn secret_parameters(text: &str) -> impl Iterator<Item = Range<usize>> {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"[?&;](?i-u:[\w.-]*(?:password|passwd|pwd|secret|token|key|sig|signature|delegation))=([^\t\n &;`'"]+)"#)
            .expect("a valid pattern")
    });
    let may_have_some = text.contains('=') && text.contains("://");
    let found = may_have_some.then(|| PARAMETER.captures_iter(text)).into_iter().flatten();
    found.filter_map(|found| Some(found.get(1)?.range()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn any_url_loses_its_login_and_its_secret_parameters() {
        for (text, masked) in [
            ("is `s3n://KEY:a/b+c@bucket/x`, which", "is `s3n://********@bucket/x`, which"),
            ("s3a://KEY:12/c@bucket", "s3a://********@bucket"),
            ("https://me:p@ss@host:1/in", "https://********@host:1/in"),
            ("https://token@host", "https://********@host"),
            ("jdbc:mysql://db/x?user=u&Password=pw&a=1", "jdbc:mysql://db/x?user=u&Password=********&a=1"),
            ("hdfs://nn:8020/user/a@REALM", "hdfs://nn:8020/user/a@REALM"),
            ("file:///mail/a@b", "file:///mail/a@b"),
        ] {
            assert_eq!(mask(text), masked);
        }
    }

    #[test]
    fn short_values_are_masked_as_whole_words_and_overlaps_leave_no_rest() {
        let mut secrets = Secrets::default();
        for secret in ["root", "1", "flume", "abcdefgh", "efghijkl"] {
            secrets.add(secret);
        }
        assert_eq!(secrets.mask("1 root in chroot of flume"), "1 ******** in chroot of flume");
        assert_eq!(secrets.mask("xabcdefghijklx"), "x********x");
    }

    #[test]
    fn a_secret_is_found_among_others_that_begin_alike() {
        let mut secrets = Secrets::default();
        for secret in ["root", "root-a", "root-b-long", "root-b-longer", "密码一", "密码三"] {
            secrets.add(secret);
        }
        let masked = "********-ax ********-c ********est ******** 密码二 ********";
        assert_eq!(secrets.mask("root-ax root-c root-b-longest root-b-longer 密码二 密码三"), masked);
    }

    #[test]
    fn an_echo_of_a_command_keeps_only_what_is_plain() {
        for (command, echo, masked) in [
            ("db -pletmein (", "bash: -c: line 1: `db -pletmein ('", "bash: -c: line 1: `********'"),
            ("db -pletmein", "db: wrong password letmein", "db: wrong password ********"),
            ("db --pass letmein", "db: no file letmein", "db: no file ********"),
            ("KEY='letmein' db", "letmein is wrong", "******** is wrong"),
            (r"db -plet\!me\&in", "wrong password let!me&in", "wrong password ********"),
            ("db --pass 'let me in'", "let me in is wrong", "******** is wrong"),
            ("db bob S3cr3t", "S3cr3t: not found", "********: not found"),
            (
                "tail -F /var/a.log | grep word",
                "tail: /var/a.log has no word",
                "tail: /var/a.log has no word",
            ),
        ] {
            assert_eq!(of_command(command).mask(echo), masked);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn no_secret_is_left_in_any_surroundings(
            secret in "[A-C中/@:]{8,12}",
            before in "[A-Ca中 :/@?=]{0,12}",
            after in "[A-Ca中 :/@?=]{0,12}",
        ) {
            let mut secrets = Secrets::default();
            secrets.add(&secret);
            let text = format!("{before}{secret}{after}{secret}");
            prop_assert!(!secrets.mask(&text).contains(&secret));
        }
    }
}
