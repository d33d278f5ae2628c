//! The login in a JAAS entry: a user name and a password, or where to get Kerberos tickets.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::config::{Secret, SystemProperties};

#[derive(Clone, Debug, PartialEq)]
pub enum Login {
    Password { user: String, password: Secret },
    Kerberos(KerberosLogin),
}

/// It has a keytab with a principal, or uses a ticket cache, or both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KerberosLogin {
    pub principal: Option<String>,
    pub keytab: Option<PathBuf>,
    pub uses_cache: bool,
    /// Without it, the user's default.
    pub cache: Option<PathBuf>,
    /// The first part of the brokers' principals.
    pub service: Option<String>,
}

/// What the SASL mechanism needs of an entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoginKind {
    Password,
    Kerberos,
}

type Options = BTreeMap<String, String>;

/// Words, punctuation, and quoted strings without their quotes. Comments are left out.
#[derive(PartialEq)]
enum Token {
    Text(String),
    Mark(char),
}

fn tokens(text: &str) -> impl Iterator<Item = Token> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)//[^\n]*|/\*.*?\*/|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s{}=;"']+)|(\S)"#)
            .expect("a valid pattern")
    });
    TOKEN.captures_iter(text.trim_start_matches('\u{feff}')).filter_map(|found| {
        let text =
            (1..=3).find_map(|group| found.get(group)).map(|text| Token::Text(unescape(text.as_str())));
        text.or_else(|| found.get(4)?.as_str().chars().next().map(Token::Mark))
    })
}

fn unescape(text: &str) -> String {
    let mut chars = text.chars();
    let next = || match chars.next()? {
        '\\' => chars.next().map(|c| match c {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        }),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}

impl Login {
    /// Reads a value of `sasl.jaas.config`. An error quotes nothing of it, and continues a sentence about it.
    pub fn parse(entry: &str, kind: LoginKind) -> Result<Self, &'static str> {
        Self::new(options(tokens(entry), kind)?, kind)
    }

    /// Reads the `KafkaClient` section of a JAAS file.
    pub fn of_file(text: &str, kind: LoginKind, system: &SystemProperties) -> Result<Self, &'static str> {
        let mut tokens = tokens(text).skip_while(|token| *token != Token::Text("KafkaClient".into()));
        if tokens.nth(1) != Some(Token::Mark('{')) {
            return Err("has no `KafkaClient` section");
        }
        let mut options = options(tokens, kind)?;
        if kind == LoginKind::Kerberos {
            for value in options.values_mut() {
                *value = with_properties(value, system);
            }
        }
        Self::new(options, kind)
    }

    fn new(mut options: Options, kind: LoginKind) -> Result<Self, &'static str> {
        if kind == LoginKind::Kerberos {
            return KerberosLogin::new(options).map(Self::Kerberos);
        }
        if is_true(&options, "tokenauth") {
            return Err("asks for a delegation token, which is not supported");
        }
        let user = options.remove("username").ok_or("has no `username`")?;
        Ok(Self::Password { user, password: options.remove("password").ok_or("has no `password`")?.into() })
    }
}

impl KerberosLogin {
    fn new(mut options: Options) -> Result<Self, &'static str> {
        let uses_keytab = is_true(&options, "useKeyTab");
        let uses_cache = is_true(&options, "useTicketCache");
        let mut take = |name: &str| options.remove(name).filter(|value| !value.is_empty());
        let principal = take("principal");
        let keytab = match take("keyTab").map(file_name) {
            Some(keytab) if uses_keytab && principal.is_some() => Some(keytab),
            _ if uses_cache => None,
            _ if !uses_keytab => return Err("sets neither `useKeyTab` nor `useTicketCache` to true"),
            Some(_) => return Err("has a `keyTab`, but no `principal`"),
            None => return Err("has no `keyTab`"),
        };
        let cache = take("ticketCache").map(file_name);
        Ok(Self { principal, keytab, uses_cache, cache, service: take("serviceName") })
    }
}

/// Of the first entry, whose module must be of this kind.
fn options(tokens: impl Iterator<Item = Token>, kind: LoginKind) -> Result<Options, &'static str> {
    let entry: Vec<_> = tokens.take_while(|token| !matches!(token, Token::Mark(';' | '}'))).collect();
    let names = |class: &str| matches!(entry.first(), Some(Token::Text(module)) if module.ends_with(class));
    let has_password = names("PlainLoginModule") || names("ScramLoginModule");
    match kind {
        LoginKind::Password if has_password => {}
        LoginKind::Kerberos if names("Krb5LoginModule") => {}
        LoginKind::Password => {
            return Err("names neither PlainLoginModule nor ScramLoginModule, which `sasl.mechanism` needs");
        }
        LoginKind::Kerberos if has_password => {
            return Err("has a login with a password, so `sasl.mechanism` must be PLAIN or a SCRAM one");
        }
        LoginKind::Kerberos => return Err("does not name Krb5LoginModule, which Kerberos needs"),
    }
    if entry.iter().any(|token| matches!(token, Token::Mark('"' | '\''))) {
        return Err("has a quote that is never closed");
    }
    let mut options = Options::new();
    for tokens in entry.windows(3) {
        if let [Token::Text(name), Token::Mark('='), Token::Text(value)] = tokens {
            options.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    Ok(options)
}

fn is_true(options: &Options, name: &str) -> bool {
    options.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Java allows `FILE:` before it.
fn file_name(text: String) -> PathBuf {
    match text.split_once(':') {
        Some((kind, path)) if kind.eq_ignore_ascii_case("file") => path.into(),
        _ => text.into(),
    }
}

/// Fills in `${name}`. One that is not set stays, and so shows in the error that it leads to.
fn with_properties(value: &str, system: &SystemProperties) -> String {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{([^}]+)\}").expect("a valid pattern"));
    let property = |found: &Captures| match &found[1] {
        "/" => "/".to_owned(),
        name => system.get(name).unwrap_or_else(|| found[0].to_owned()),
    };
    NAME.replace_all(value, property).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn password(user: &str, password: &str) -> Result<Login, &'static str> {
        Ok(Login::Password { user: user.into(), password: password.to_owned().into() })
    }

    #[test]
    fn a_file_gives_the_client_section_and_ignores_comments() {
        let of_file = |text| Login::of_file(text, LoginKind::Password, &SystemProperties::default());
        let parse = |entry| Login::parse(entry, LoginKind::Password);
        let file = "\u{feff}// KafkaClient {}\r\nKafkaServer { a.PlainLoginModule required username=admin password=x; };\r\n\
                    KafkaClient {\r\n a.ScramLoginModule required /* username=old */\r\n username='ann'\r\n password=pw;\r\n};";
        assert_eq!(of_file(file), password("ann", "pw"));
        assert_eq!(of_file("Client { };"), Err("has no `KafkaClient` section"));
        assert_eq!(parse("PlainLoginModule required username=\"a\";"), Err("has no `password`"));
        assert_eq!(parse("PlainLoginModule required password=\"a;"), Err("has a quote that is never closed"));
    }

    #[test]
    fn kerberos_needs_a_keytab_with_its_principal_or_a_ticket_cache() {
        let login = |options: &str| {
            let file = format!("KafkaClient {{ a.Krb5LoginModule required {options}; }};");
            Login::of_file(&file, LoginKind::Kerberos, &SystemProperties::new(["keys=/etc"]))
        };
        let from_keytab = KerberosLogin {
            principal: Some("a/b@C".into()),
            keytab: Some("/etc/a".into()),
            service: Some("broker".into()),
            ..KerberosLogin::default()
        };
        let options = r#"useKeyTab=TRUE keyTab="file:${keys}${/}a" principal="a/b@C" serviceName=broker"#;
        assert_eq!(login(options), Ok(Login::Kerberos(from_keytab)));
        let from_cache = KerberosLogin { uses_cache: true, ..KerberosLogin::default() };
        assert_eq!(login("useTicketCache=true useKeyTab=false keyTab=a"), Ok(Login::Kerberos(from_cache)));
        assert_eq!(login("useKeyTab=true keyTab=a"), Err("has a `keyTab`, but no `principal`"));
        assert_eq!(login("useKeyTab=true principal=a"), Err("has no `keyTab`"));
        assert_eq!(
            login("keyTab=a principal=a"),
            Err("sets neither `useKeyTab` nor `useTicketCache` to true")
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn any_quoted_password_comes_back(text in r#"[a-c ;={}"'\\/*中]{0,12}"#) {
            let quoted = text.replace('\\', r"\\").replace('"', "\\\"");
            let entry = format!("x.PlainLoginModule required username=\"u\" password=\"{quoted}\";");
            prop_assert_eq!(Login::parse(&entry, LoginKind::Password), password("u", &text));
        }
    }
}
