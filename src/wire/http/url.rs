use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use hyper::header::HeaderValue;

use crate::config::Value;
use crate::wire::stream::Endpoint;

/// An `http` or `https` address. It prints without its user, password and query, which can be secrets.
#[derive(Clone)]
pub struct Url {
    pub endpoint: Endpoint,
    pub is_https: bool,
    /// With the query.
    pub path: String,
    /// As written, for the `Host` header.
    pub(super) authority: HeaderValue,
    pub(super) authorization: Option<HeaderValue>,
}

impl Url {
    pub fn with_user(self, user: &[u8], password: &[u8]) -> Self {
        let encoded = BASE64_STANDARD.encode([user, password].join(&b':'));
        Self { authorization: format!("Basic {encoded}").parse().ok(), ..self }
    }

    /// Without the path too, which for a webhook is the secret.
    pub fn origin(&self) -> String {
        format!("{}://{}", if self.is_https { "https" } else { "http" }, self.endpoint)
    }

    /// Whether it names a host and nothing more.
    pub fn is_bare(&self) -> bool {
        self.path.bytes().all(|byte| byte == b'/') && self.authorization.is_none()
    }
}

impl Value for Url {
    const SECRET: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        let read = || {
            let uri: Uri = text.parse().ok()?;
            let is_https = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))? == "https";
            let host = uri.host().filter(|host| !host.is_empty())?;
            let authority = uri.authority()?.as_str();
            let (login, authority) = authority.rsplit_once('@').unwrap_or(("", authority));
            let port = if host == authority { if is_https { 443 } else { 80 } } else { uri.port_u16()? };
            let url = Self {
                endpoint: Endpoint::new(host, port),
                is_https,
                path: uri
                    .query()
                    .map_or_else(|| uri.path().to_owned(), |query| format!("{}?{query}", uri.path())),
                authority: authority.parse().ok()?,
                authorization: None,
            };
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let decoded = |text| percent_encoding::percent_decode_str(text).collect::<Vec<_>>();
            Some(if login.is_empty() { url } else { url.with_user(&decoded(user), &decoded(password)) })
        };
        read().ok_or_else(|| "is not an address that begins with http:// or https://".into())
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.path.split('?').next().unwrap_or_default())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_sent_and_never_printed() {
        let url = Url::parse("https://me:p%40ss@[::1]/in?token=t").unwrap();
        assert_eq!(format!("{url} {url:?}"), "https://[::1]:443/in https://[::1]:443/in");
        assert_eq!(url.path, "/in?token=t");
        assert_eq!(url.authorization.unwrap(), "Basic bWU6cEBzcw==");
        assert!(Url::parse("localhost:80").is_err());
    }
}
