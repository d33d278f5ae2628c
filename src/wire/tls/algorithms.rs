//! Which versions and cipher suites are allowed, from Java's names to OpenSSL's.

use openssl::error::ErrorStack;
use openssl::ssl::{SslContextBuilder, SslOptions, SslVersion, cipher_name};

const TLS13_SUITES: [&str; 3] =
    ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"];

pub struct Filter {
    /// Empty for all.
    pub included: Vec<String>,
    pub excluded: Vec<String>,
}

impl Filter {
    fn allows(&self, name: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|other| other == name);
        (self.included.is_empty() || is_in(&self.included)) && !is_in(&self.excluded)
    }
}

fn tls12_suites(Filter { included, excluded }: &Filter) -> Option<String> {
    let in_openssl = |names: &[String]| -> Vec<&'static str> {
        let older = names.iter().filter(|name| !TLS13_SUITES.contains(&name.as_str()));
        older.map(|name| cipher_name(name)).filter(|name| *name != "(NONE)").collect()
    };
    let mut kept = if included.is_empty() { vec!["DEFAULT"] } else { in_openssl(included) };
    let excluded = in_openssl(excluded);
    kept.retain(|name| !excluded.contains(name));
    let struck: String = excluded.iter().map(|name| format!(":!{name}")).collect();
    (!kept.is_empty()).then(|| kept.join(":") + &struck)
}

/// The suites of each version in OpenSSL's words. A version without any is off.
#[derive(Debug, PartialEq)]
pub struct Algorithms {
    tls12: Option<String>,
    tls13: Option<String>,
}

impl Default for Algorithms {
    fn default() -> Self {
        Self { tls12: Some("DEFAULT".into()), tls13: Some(TLS13_SUITES.join(":")) }
    }
}

impl Algorithms {
    /// Returns `None` if nothing is left.
    pub fn new(protocols: &Filter, suites: &Filter) -> Option<Self> {
        let tls12 = tls12_suites(suites).filter(|_| protocols.allows("TLSv1.2"));
        let kept: Vec<_> = TLS13_SUITES.into_iter().filter(|name| suites.allows(name)).collect();
        let tls13 = (!kept.is_empty() && protocols.allows("TLSv1.3")).then(|| kept.join(":"));
        (tls12.is_some() || tls13.is_some()).then_some(Self { tls12, tls13 })
    }

    pub fn apply(&self, builder: &mut SslContextBuilder) -> Result<(), ErrorStack> {
        builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        match &self.tls12 {
            Some(suites) => builder.set_cipher_list(suites)?,
            None => _ = builder.set_options(SslOptions::NO_TLSV1_2),
        }
        match &self.tls13 {
            Some(suites) => builder.set_ciphersuites(suites)?,
            None => _ = builder.set_options(SslOptions::NO_TLSV1_3),
        }
        Ok(())
    }
}
