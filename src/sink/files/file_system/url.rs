//! The part of a Hadoop path that names its file system.

use std::fmt;

use crate::wire::hdfs::DEFAULT_PORT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Whatever `fs.defaultFS` names.
    Default,
    Local,
    /// With a host or a name service, or with nothing for the default one.
    Hdfs(String),
}

impl Scheme {
    /// A host's letter case makes no difference, and nor does naming the default port.
    pub fn is_same_cluster(&self, other: &Self) -> bool {
        let (Self::Hdfs(own), Self::Hdfs(other)) = (self, other) else { return false };
        let port = format!(":{DEFAULT_PORT}");
        let [own, other] = [own, other].map(|authority| authority.strip_suffix(&port).unwrap_or(authority));
        own.eq_ignore_ascii_case(other)
    }

    /// Also gives the path that follows. The error completes the sentence "the path ...".
    pub fn split(url: &str) -> Result<(Self, &str), String> {
        let Some((scheme, rest)) = url.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '%']))
        else {
            return Ok((Self::Default, url));
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash)),
            None => ("", rest),
        };
        let port = authority.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.ends_with(']'));
        match scheme.to_ascii_lowercase().as_str() {
            "file" if ["", "localhost"].contains(&authority) => Ok((Self::Local, path)),
            "file" => Err(format!("names the host `{authority}`; a local path begins with file:///")),
            "hdfs" if authority.contains('%') => {
                Err("has an escape in its host, where none is allowed".into())
            }
            "hdfs" if port.is_some_and(|port| port.parse::<u16>().is_err()) => {
                Err("has a port that is not a number up to 65535".into())
            }
            "hdfs" => Ok((Self::Hdfs(authority.to_owned()), path)),
            _ => Err(format!(
                "has the scheme `{scheme}`; flumen has only hdfs:// and file://, and any other needs `runtime = java`"
            )),
        }
    }
}

/// What goes before an absolute path.
impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => Ok(()),
            Self::Local => f.write_str("file://"),
            Self::Hdfs(authority) => write!(f, "hdfs://{authority}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_is_told_by_its_host_and_port() {
        let is_own = |url| Scheme::split(url).unwrap().0.is_same_cluster(&Scheme::Hdfs("nn".into()));
        assert!(is_own("hdfs://nn/a") && is_own("hdfs://NN:8020/a"));
        assert!(
            !["hdfs://nn:9000/a", "hdfs://nn.b/a", "hdfs://nn@b/a", "file:///a", "/a"]
                .into_iter()
                .any(is_own)
        );
    }

    #[test]
    fn the_spellings_that_people_use() {
        let hdfs = |authority: &str| Scheme::Hdfs(authority.into());
        for (url, scheme, path) in [
            ("hdfs://nn:8020/a/%Y", hdfs("nn:8020"), "/a/%Y"),
            ("HDFS://[::1]", hdfs("[::1]"), "/"),
            ("hdfs:///a", hdfs(""), "/a"),
            ("hdfs:/a", hdfs(""), "/a"),
            ("file:/a", Scheme::Local, "/a"),
            ("file://localhost/a", Scheme::Local, "/a"),
            ("data/%H:%M", Scheme::Default, "data/%H:%M"),
        ] {
            assert_eq!(Scheme::split(url), Ok((scheme, path)));
        }
        for (url, cause) in [
            ("s3a://b/a", "`s3a`"),
            ("file://tmp/a", "host `tmp`"),
            ("hdfs://%{h}/a", "escape"),
            ("hdfs://n:x/", "port"),
        ] {
            assert!(Scheme::split(url).unwrap_err().contains(cause), "{url}");
        }
    }
}
