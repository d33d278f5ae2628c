//! Which proxy Java's system properties choose for an address, by the rules of its `DefaultProxySelector`.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderValue;

use super::Url;
use crate::config::{Secret, Section, SystemProperties};
use crate::secrets;
use crate::wire::stream::Endpoint;

/// Java adds these to any `http.nonProxyHosts` but an empty one.
const LOCAL_HOSTS: &str = "localhost|127.*|[::1]|0.0.0.0|[::0]";
const NON_PROXY_HOSTS: &str = "http.nonProxyHosts";
/// What the names of a proxy's properties begin with. They end in `Host`, `Port`, `User` and `Password`.
const HTTP_PREFIXES: [&str; 3] = ["http.proxy", "https.proxy", "proxy"];
const SOCKS_PREFIX: &str = "socksProxy";
const SOCKS_USER: &str = "java.net.socks.username";
const SOCKS_PASSWORD: &str = "java.net.socks.password";

#[derive(Clone, Debug)]
pub struct Proxy {
    pub(super) kind: Kind,
    pub(super) endpoint: Endpoint,
    pub(super) login: Option<Login>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Http,
    Socks,
}

#[derive(Clone, Debug)]
pub(super) struct Login {
    pub user: String,
    pub password: Secret,
}

impl Proxy {
    /// Nothing if the address is reached directly.
    pub fn for_url(url: &Url, system: &SystemProperties) -> Option<Self> {
        if is_exempt(&url.endpoint.host, system) {
            return None;
        }
        let (own, usual_port) = if url.is_https { ("https.proxy", 443) } else { ("http.proxy", 80) };
        let host = |prefix| property(system, &format!("{prefix}Host"));
        let port = |prefix| port(system, &format!("{prefix}Port"));
        let Some(prefix) = [own, "proxy"].into_iter().find(|&prefix| host(prefix).is_some()) else {
            return Some(Self {
                kind: Kind::Socks,
                endpoint: Endpoint::new(&host(SOCKS_PREFIX)?, port(SOCKS_PREFIX).unwrap_or(1080)),
                login: Login::read(system, SOCKS_USER, SOCKS_PASSWORD),
            });
        };
        // A login that is given for one scheme serves the other too, but never goes to another host.
        let lenders =
            HTTP_PREFIXES.into_iter().filter(|&other| host(other).is_none() || host(other) == host(prefix));
        let login = |prefix| Login::read(system, &format!("{prefix}User"), &format!("{prefix}Password"));
        Some(Self {
            kind: Kind::Http,
            endpoint: Endpoint::new(
                &host(prefix)?,
                port(prefix).or(port(own)).or(port("proxy")).unwrap_or(usual_port),
            ),
            login: [prefix].into_iter().chain(lenders).find_map(login),
        })
    }

    /// As [`Self::for_url`], and warns at the address's `key` of each property that does not do what it says.
    pub fn check(url: &Url, key: &str, section: &mut Section) -> Option<Self> {
        let system = section.system();
        for name in system.keys() {
            if let Some(complaint) = complaint_about(name, system) {
                section.warn(key, format!("is reached by Java's proxy properties, and -D{name} {complaint}"));
            }
        }
        Self::for_url(url, system)
    }

    /// The value of `Proxy-Authorization`.
    pub(super) fn authorization(&self) -> Option<HeaderValue> {
        format!("Basic {}", self.login.as_ref()?.encoded()).parse().ok()
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {}proxy {}", if self.kind == Kind::Socks { "SOCKS " } else { "" }, self.endpoint)
    }
}

impl Login {
    fn read(system: &SystemProperties, user: &str, password: &str) -> Option<Self> {
        let login =
            Self { user: property(system, user)?, password: system.get(password).unwrap_or_default().into() };
        // A proxy's error page may echo the header.
        secrets::remember(&login.encoded());
        Some(login)
    }

    fn encoded(&self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password.expose()))
    }
}

fn property(system: &SystemProperties, name: &str) -> Option<String> {
    system.get(name).filter(|value| !value.is_empty())
}

fn port(system: &SystemProperties, name: &str) -> Option<u16> {
    system.get(name)?.parse().ok().filter(|&port| port != 0)
}

fn is_exempt(host: &str, system: &SystemProperties) -> bool {
    let written = system.get(NON_PROXY_HOSTS);
    if written.as_deref() == Some("") {
        return false;
    }
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() }.to_lowercase();
    // A shell leaves the quotes in a list that stands inside JAVA_OPTS.
    let patterns =
        format!("{}|{LOCAL_HOSTS}", written.unwrap_or_default().trim_matches(['"', '\''])).to_lowercase();
    patterns.split('|').map(str::trim).any(|pattern| {
        let text = pattern.trim_matches('*');
        match (pattern.starts_with('*'), pattern.ends_with('*')) {
            (true, true) => host.contains(text),
            (true, false) => host.ends_with(text),
            (false, true) => host.starts_with(text),
            (false, false) => host == text,
        }
    })
}

/// Continues a sentence that begins with the property's name, and quotes nothing of its value.
fn complaint_about(name: &str, system: &SystemProperties) -> Option<String> {
    let value = system.get(name)?;
    let needs = |other: String| {
        property(system, &other).is_none().then(|| format!("has no effect without -D{other}"))
    };
    let split = |prefix| Some((prefix, name.strip_prefix(prefix)?));
    let has_http_proxy =
        || HTTP_PREFIXES.iter().any(|prefix| property(system, &format!("{prefix}Host")).is_some());
    let complaint = match (name, HTTP_PREFIXES.into_iter().chain([SOCKS_PREFIX]).find_map(split)) {
        (_, Some((_, "Host"))) if value.contains(['/', '@']) || value.matches(':').count() == 1 => {
            "must be a host alone, with no scheme, login or port"
        }
        (_, Some((_, "Host"))) => return None,
        (_, Some((_, "Port"))) if port(system, name).is_none() => "is not a port, and is ignored",
        (_, Some((SOCKS_PREFIX, "Port"))) | (SOCKS_USER, _) => return needs(format!("{SOCKS_PREFIX}Host")),
        (_, Some((SOCKS_PREFIX, "Version"))) if value == "5" => return None,
        (_, Some((SOCKS_PREFIX, "Version"))) => "has no effect; only SOCKS 5 is spoken",
        (_, Some((SOCKS_PREFIX, _))) => "has no effect",
        (SOCKS_PASSWORD, _) => return needs(SOCKS_USER.into()),
        (_, Some((prefix, "Password"))) => return needs(format!("{prefix}User")),
        (_, Some(("proxy", "Port") | (_, "User"))) if has_http_proxy() => return None,
        (_, Some((_, "Port"))) if property(system, "proxyHost").is_some() => return None,
        (_, Some((prefix, "Port" | "User"))) => return needs(format!("{prefix}Host")),
        (NON_PROXY_HOSTS, _) if value.contains([',', ';']) => "must separate its hosts with `|`",
        ("https.nonProxyHosts" | "socksNonProxyHosts" | "nonProxyHosts", _) => {
            "has no effect; -Dhttp.nonProxyHosts counts for every proxy"
        }
        ("java.net.useSystemProxies", _) if value.eq_ignore_ascii_case("true") => {
            "has no effect; name the proxy with -Dhttp.proxyHost and -Dhttps.proxyHost"
        }
        _ if ["http.auth.", "jdk.http.auth."].iter().any(|start| name.starts_with(start))
            && !value.is_empty() =>
        {
            "has no effect; a login is always sent as basic authentication"
        }
        (_, Some(("http.proxy" | "https.proxy", _))) => "has no effect",
        _ => return None,
    };
    Some(complaint.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Value;

    fn proxy(defines: &str, url: &str) -> Option<Proxy> {
        Proxy::for_url(&Url::parse(url).unwrap(), &SystemProperties::new(defines.split(' ')))
    }

    /// The answers are those of Java 17.
    #[test]
    fn the_choice_is_javas() {
        let listed = "http.proxyHost=p https.proxyHost=q http.nonProxyHosts=*.corp|a.*|*mid*|b*c";
        for (defines, url, expected) in [
            ("http.proxyHost=p", "http://a", "the proxy p:80"),
            ("http.proxyHost=p", "https://a", ""),
            ("http.proxyHost=p", "http://127.0.0.2", ""),
            ("http.proxyHost=p", "http://[::1]", ""),
            ("http.proxyHost=p http.nonProxyHosts=", "http://localhost", "the proxy p:80"),
            ("http.proxyHost=p http.proxyPort=x", "http://a", "the proxy p:80"),
            ("http.proxyHost=p proxyPort=9", "http://a", "the proxy p:9"),
            ("https.proxyHost=p http.proxyPort=7", "https://a", "the proxy p:443"),
            ("proxyHost=p http.proxyPort=7", "http://a", "the proxy p:7"),
            ("proxyHost=p proxyPort=5 http.proxyPort=7", "http://a", "the proxy p:5"),
            ("socksProxyHost=s http.proxyHost=p", "https://a", "the SOCKS proxy s:1080"),
            ("socksProxyHost=s http.nonProxyHosts=*.corp", "http://x.corp", ""),
            (listed, "https://X.CORP", ""),
            (listed, "http://a.example", ""),
            (listed, "http://amidst", ""),
            (listed, "http://localhost", ""),
            (listed, "https://bxc", "the proxy q:443"),
        ] {
            let chosen = proxy(defines, url).map(|proxy| proxy.to_string());
            assert_eq!(chosen.unwrap_or_default(), expected, "{url} with {defines}");
        }
    }

    #[test]
    fn a_login_goes_only_to_its_own_proxy() {
        let login = |host| {
            let defines =
                format!("http.proxyHost=p http.proxyUser=me http.proxyPassword=x https.proxyHost={host}");
            proxy(&defines, "https://a").unwrap().authorization()
        };
        assert_eq!(login("p").unwrap(), "Basic bWU6eA==");
        assert_eq!(login("other"), None);
    }

    #[test]
    fn a_property_that_does_nothing_is_named() {
        let idle = |defines: &str| {
            let system = SystemProperties::new(defines.split(' '));
            system.keys().filter(|name| complaint_about(name, &system).is_some()).count()
        };
        let working = "http.proxyHost=p http.proxyPort=1 http.proxyUser=u http.proxyPassword=w http.nonProxyHosts=a|b \
            socksProxyHost=::1 socksProxyPort=2 socksProxyVersion=5 jdk.http.auth.tunneling.disabledSchemes= proxyOfMine=1";
        assert_eq!(idle(working), 0);
        let others = "http.proxyHost=p:80 http.proxyPort=x https.proxyPort=1 http.proxyPassword=w http.nonProxyHosts=a,b \
            https.nonProxyHosts=a socksProxyVersion=4 java.net.useSystemProxies=true http.proxyhost=p http.auth.ntlm.domain=d";
        assert_eq!(idle(others), 10);
    }
}
