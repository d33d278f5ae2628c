//! The avro source's `ipFilterRules`.

use std::net::IpAddr;

use regex::{Regex, RegexBuilder};

use crate::config::Value;
use crate::java::{host_name, resolves_to};

#[derive(Clone, Debug)]
pub struct IpRules(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    allow: bool,
    subject: Subject,
}

#[derive(Clone, Debug)]
enum Subject {
    Address(Regex),
    Name(Regex),
    ThisHost,
}

impl Value for IpRules {
    fn parse(text: &str) -> Result<Self, String> {
        let rule = |rule: &str| {
            let parts: Vec<_> = rule.splitn(3, ':').map(str::trim).collect();
            let [verb, kind, pattern] = parts[..] else { return None };
            let allow = ["deny", "allow"].iter().position(|word| word.eq_ignore_ascii_case(verb))? == 1;
            let wildcards = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
            let matcher = RegexBuilder::new(&format!("^{wildcards}$")).case_insensitive(true).build().ok()?;
            let subject = match kind.to_ascii_lowercase().as_str() {
                "ip" => Subject::Address(matcher),
                "name" if pattern.eq_ignore_ascii_case("localhost") => Subject::ThisHost,
                "name" => Subject::Name(matcher),
                _ => return None,
            };
            Some(Rule { allow, subject })
        };
        let wrong = |text: &str| {
            format!("has the rule `{}` where allow|deny:ip|name:pattern is expected", text.trim())
        };
        let rules = text.split(',').filter(|text| !text.trim().is_empty());
        rules.map(|text| rule(text).ok_or_else(|| wrong(text))).collect::<Result<_, _>>().map(Self)
    }
}

impl IpRules {
    pub async fn allow(&self, peer: IpAddr) -> bool {
        let rules = self.clone();
        crate::task::blocking(move || rules.decide(peer.to_canonical())).await
    }

    /// Blocks on name look-ups.
    fn decide(&self, peer: IpAddr) -> bool {
        let matches = |rule: &&Rule| match &rule.subject {
            Subject::Address(pattern) => pattern.is_match(&peer.to_string()),
            Subject::Name(pattern) => pattern.is_match(&host_name(peer)),
            Subject::ThisHost => {
                peer.is_loopback() || dns_lookup::get_hostname().is_ok_and(|name| resolves_to(&name, peer))
            }
        };
        self.0.iter().find(matches).is_none_or(|rule| rule.allow)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_rule_decides_and_none_allows() {
        let decide = |rules, peer: &str| IpRules::parse(rules).unwrap().decide(peer.parse().unwrap());
        assert!(decide("allow:ip:127.0.0.?, deny:ip:*", "127.0.0.1"));
        assert!(!decide("allow:ip:127.0.0.?, deny:ip:*", "127.0.0.10"));
        assert!(decide("deny:ip:127.1.*", "127.10.0.1"), "a dot is literal");
        assert!(!decide("deny:ip:::1", "::1"));
        assert!(!decide("deny:name:localhost", "127.0.0.1"));
        assert!(IpRules::parse("permit:ip:*").unwrap_err().contains("`permit:ip:*`"));
    }
}
