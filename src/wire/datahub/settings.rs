//! Which topic to reach, and how. The sink and the source share these keys.

use std::fmt;

use super::Compression;
use crate::config::{Checked, Secret, Section, Setting, Spec, Value, key, nested, settings};
use crate::wire::http::{Proxy, Url};

settings! {
    pub struct Access {
        /// The service's address, such as `https://dh-cn-hangzhou.aliyuncs.com`.
        pub url: ServiceUrl = key("datahub.endPoint"),
        /// The AccessKey ID.
        pub access_id: String = key("datahub.accessId"),
        /// The AccessKey secret.
        pub access_key: Secret = key("datahub.accessKey"),
        /// The STS token that goes with a temporary key.
        pub security_token: Option<Secret> = key("datahub.securityToken"),
        /// The topic's project.
        pub project: Name = key("datahub.project"),
        /// The topic.
        pub topic: Name = key("datahub.topic"),
        /// Whether records travel as protobuf. Otherwise they are JSON.
        pub protobuf: bool = key("datahub.enablePb").default("true"),
        /// `none`, `LZ4` or `DEFLATE`, in both directions.
        pub compression: Compression = key("datahub.compressType").default("none"),
        /// Takes any certificate from an `https` address, as the plug-in does. Otherwise the system's
        /// roots, or those in `SSL_CERT_FILE`, must vouch for it.
        pub trust_all: bool = key("datahub.trustAllCerts").default("false"),
        pub route: Route = nested(),
    }
}

impl Access {
    /// For the screen and for faults.
    pub fn target(&self) -> String {
        format!("{}/{} at {}", self.project, self.topic, self.url.0.endpoint)
    }
}

/// The proxy for the service's address. It comes from Java's system properties, as it does for the SDK.
#[derive(Clone, Debug, Default)]
pub struct Route(pub Option<Proxy>);

impl Setting for Route {
    fn read(section: &mut Section, _: &Spec) -> Checked<Self> {
        const KEY: &str = "datahub.endPoint";
        let url = section.text(KEY).and_then(|text| Url::parse(text).ok());
        Ok(Self(url.and_then(|url| Proxy::check(&url, KEY, section))))
    }
}

#[derive(Clone, Debug)]
pub struct ServiceUrl(pub Url);

impl Value for ServiceUrl {
    fn parse(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).ok().filter(Url::is_bare);
        url.map(Self).ok_or_else(|| "is not http://HOST or https://HOST, with a port at most".into())
    }
}

/// Of a project, a topic or a subscription. It can stand in a path as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

impl Value for Name {
    fn parse(text: &str) -> Result<Self, String> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        if (1..=128).contains(&text.len()) && text.bytes().all(is_allowed) {
            return Ok(Self(text.to_owned()));
        }
        Err("is not a name of up to 128 letters, digits and underscores".into())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_but_a_host_and_plain_names_reaches_a_request() {
        let endpoint = |text| ServiceUrl::parse(text).map(|url| url.0.endpoint.to_string()).ok();
        assert_eq!(endpoint("https://hub.example/").unwrap(), "hub.example:443");
        assert_eq!(endpoint("http://[::1]:81").unwrap(), "[::1]:81");
        for text in ["hub.example", "ftp://hub", "http://hub/path", "http://me@hub:1", "http://hub:99999"] {
            assert_eq!(endpoint(text), None, "{text}");
        }
        assert!(["../other", "a b", "a?b", ""].iter().all(|text| Name::parse(text).is_err()));
    }
}
