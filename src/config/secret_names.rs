//! Tells secrets by their names, where nothing declares them: the settings of a Java class, and `-D` options.

use std::sync::LazyLock;

use regex::Regex;

use crate::secrets;

/// Any of these in a name, whatever stands around it.
const FRAGMENTS: [&str; 7] =
    ["password", "passwd", "passphrase", "passcode", "secret", "credential", "authoriz"];
/// These count only as the last word, for the sake of `tokenizer`, `bypass` and `author`.
const WORDS: [&str; 8] = ["pass", "pwd", "pw", "psw", "token", "auth", "sk", "dsn"];
const NO_PASSWORDS: [&str; 4] = ["bypass", "compass", "lowpass", "highpass"];
/// What makes a `key` a secret. A row key or a header's key is none.
const KINDS_OF_KEY: &str = "access account aes api app auth client consumer decrypt des encrypt encryption hmac \
    ingest ingestion licence license master private sas service session shared sign signing write";
/// A name that ends like this tells where a secret is, or how it is used.
const ABOUT_A_SECRET: &str = "class dir enable enabled endpoint field file header length location mechanism method \
    mode name path provider scheme timeout ttl type uri url user username";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Secrecy {
    Plain,
    /// Hidden as a setting, but too likely an ordinary word or path to be masked in other text.
    Hidden,
    Secret,
}

/// Whether the value is not to be shown. If it is likely a secret, it is masked in all text from now on.
pub fn conceal_if_secret(key: &str, value: &str) -> bool {
    // As in a connection string, a JAAS entry, or Oracle's `user/password@host`.
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r#"(?i-u:password|passwd|pwd|secret|token|accesskey|accountkey|apikey)"?[\t ]*[=:][\t ]*"#,
            r#"(?:"([^"]*)"|'([^']*)'|([^\t\n ;&,"']+))"#,
            r"|jdbc:oracle:[a-z0-9]+:[^/@]+/(.+)@",
        ))
        .expect("a valid pattern")
    });
    let mut has_assignment = false;
    for found in ASSIGNMENT.captures_iter(value) {
        let (_, [secret]) = found.extract();
        secrets::remember(secret);
        has_assignment = true;
    }
    secrets::remember_in_urls(value);
    let is_switch = ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(value));
    let secrecy = if is_switch { Secrecy::Plain } else { secrecy_of(key) };
    if secrecy == Secrecy::Secret && !secrets::is_plain_path(value) {
        secrets::remember(value);
        // The token of `Bearer TOKEN` can turn up alone.
        if let Some(("Bearer" | "Basic", token)) = value.split_once(' ') {
            secrets::remember(token);
        }
    }
    has_assignment || secrecy != Secrecy::Plain
}

fn secrecy_of(key: &str) -> Secrecy {
    let words = words_of(key);
    let joined = words.concat();
    let last = words.last().map_or("", String::as_str);
    let is_likely = FRAGMENTS.iter().any(|fragment| joined.contains(fragment))
        || WORDS.contains(&last)
        || ["token", "pwd", "pass"].iter().any(|end| last.ends_with(end)) && !NO_PASSWORDS.contains(&last)
        || KINDS_OF_KEY.split(' ').any(|kind| joined.contains(&format!("{kind}key")));
    if is_likely && !ABOUT_A_SECRET.split(' ').any(|word| word == last) {
        Secrecy::Secret
    } else if is_likely || last == "key" || words.iter().any(|word| WORDS.contains(&word.as_str())) {
        Secrecy::Hidden
    } else {
        Secrecy::Plain
    }
}

/// In lower case. `db.apiKey` has `db`, `api` and `key`.
fn words_of(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for c in key.chars() {
        if follows_lower_case && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        follows_lower_case = c.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_a_secret_from_what_is_about_one_and_from_its_namesakes() {
        for (secrecy, keys) in [
            (Secrecy::Secret, "db.pass PWD dbPassword2 api_key accessKeyId AUTHTOKEN header.Authorization"),
            (Secrecy::Secret, "client-secret aws.credentials obs.sk privateKey dbpass dbpwd"),
            (Secrecy::Hidden, "passwordFile token.url java.security.auth.login.config key rowKey"),
            (Secrecy::Plain, "tokenizer bypass author keyspace table batchSize mask task"),
        ] {
            for key in keys.split(' ') {
                assert_eq!(secrecy_of(key), secrecy, "{key}");
            }
        }
        assert!(conceal_if_secret("connection", "Server=db;Pwd=x"));
        assert!(conceal_if_secret("url", "jdbc:oracle:thin:scott/Tig3rOra@db:1521/shop"));
        assert!(!conceal_if_secret("url", "jdbc:oracle:thin:@//db:1521/shop"));
        assert!(!conceal_if_secret("usePassword", "true"));
    }
}
