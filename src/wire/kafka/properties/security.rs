//! The properties of TLS and SASL, which mean something only together.

use std::path::PathBuf;
use std::sync::LazyLock;

use openssl::ssl::cipher_name;
use regex::Regex;

use super::translation::Translation;
use crate::config::{Secret, SystemProperties};
use crate::wire::kafka::jaas::LoginKind;
use crate::wire::kafka::sasl::{SERVICE_KEY, Sasl};
use crate::wire::tls::StoreFile;

impl Translation<'_> {
    pub fn secure(&mut self, system: &SystemProperties) {
        let protocol = self.settings.get("security.protocol").to_ascii_uppercase();
        for (prefix, is_on) in [("ssl.", protocol.ends_with("SSL")), ("sasl.", protocol.starts_with("SASL"))]
        {
            match self.java.keys().find(|key| key.starts_with(prefix)).copied() {
                _ if is_on && prefix == "ssl." => self.use_tls(system),
                _ if is_on => self.use_sasl(system),
                Some(key) => self.warn(key, "has no effect unless `security.protocol` asks for it"),
                None => {}
            }
        }
    }

    fn use_tls(&mut self, system: &SystemProperties) {
        let java = self.java.clone();
        let path = |key| java.get(key).map(PathBuf::from);
        let secret = |key| java.get(key).map(|text| Secret::from((*text).to_owned()));
        let inline = [
            ("ssl.truststore.certificates", "ssl.ca.pem"),
            ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
            ("ssl.keystore.key", "ssl.key.pem"),
        ];
        for (key, name) in inline {
            match java.get(key).map(|text| with_pem_lines(text)) {
                Some(pem) if pem.is_empty() => self.refuse(key, "holds nothing in PEM"),
                Some(pem) => self.put(name, pem),
                None => {}
            }
        }
        if java.contains_key("ssl.keystore.key") {
            if let Some(password) = java.get("ssl.key.password") {
                self.put("ssl.key.password", password);
            }
        } else {
            self.settings.keys =
                StoreFile::keys(system, path("ssl.keystore.location"), secret("ssl.keystore.password"));
            if let Some(file) = &mut self.settings.keys {
                file.key_password = secret("ssl.key.password");
            }
        }
        if !java.contains_key("ssl.truststore.certificates") {
            self.settings.trust =
                StoreFile::trust(system, path("ssl.truststore.location"), secret("ssl.truststore.password"));
            if self.settings.trust.is_none() {
                self.put("ssl.ca.location", "probe");
            }
        }
        if java.get("ssl.endpoint.identification.algorithm") == Some(&"")
            || java
                .get("ssl.disableTLSHostnameVerification")
                .is_some_and(|off| off.eq_ignore_ascii_case("true"))
        {
            self.put("ssl.endpoint.identification.algorithm", "none");
        }
        if let Some(suites) = java.get("ssl.cipher.suites") {
            let names = suites.split([',', ' ', '\0']).map(cipher_name);
            // OpenSSL keeps the standard names for the suites of TLS 1.3, which this setting does not reach.
            match Vec::from_iter(names.filter(|name| *name != "(NONE)" && !name.starts_with("TLS_")))
                .as_slice()
            {
                [] => self.warn("ssl.cipher.suites", "has no effect: it names no known suite of TLS 1.2"),
                known => self.put("ssl.cipher.suites", known.join(":")),
            }
        }
    }

    fn use_sasl(&mut self, system: &SystemProperties) {
        let Some(kind) = self.use_mechanism() else { return };
        let service =
            self.java.get(SERVICE_KEY).filter(|name| !name.is_empty()).map(|name| (*name).to_owned());
        if kind != LoginKind::Kerberos && service.is_some() {
            self.warn(SERVICE_KEY, "has no effect unless `sasl.mechanism` is GSSAPI");
        }
        let sasl = match (self.java.get("sasl.jaas.config"), system.get("java.security.auth.login.config")) {
            (Some(entry), _) => Sasl::of_entry(entry, kind, service),
            (None, Some(path)) => {
                Ok(Sasl::of_file(path.trim_start_matches('=').into(), kind, service, system))
            }
            (None, None) => Err("is required, unless -Djava.security.auth.login.config names a file"),
        };
        match sasl {
            Ok(sasl) => self.settings.sasl = Some(sasl),
            Err(cause) => self.refuse("sasl.jaas.config", cause),
        }
    }

    fn use_mechanism(&mut self) -> Option<LoginKind> {
        const KEY: &str = "sasl.mechanism";
        const SUPPORTED: &str = "flumen has GSSAPI, PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512";
        let written = self.java.get(KEY).map(|name| name.to_ascii_uppercase());
        let name = written.as_deref().unwrap_or("GSSAPI");
        let kind = match name {
            "PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512" => LoginKind::Password,
            "GSSAPI" if cfg!(feature = "gssapi") => LoginKind::Kerberos,
            "GSSAPI" => {
                let value = if written.is_some() { "is GSSAPI" } else { "is GSSAPI unless it is set" };
                let cure = "install the Debian package, or build it with `--features gssapi`";
                self.refuse(
                    KEY,
                    format!("{value}, and this flumen was built without Kerberos for Kafka; {cure}"),
                );
                return None;
            }
            _ => {
                self.refuse_javas(KEY, name, &format!("is not supported; {SUPPORTED}"));
                return None;
            }
        };
        self.put(KEY, name);
        Some(kind)
    }
}

/// A value that is continued over several lines of a properties file has lost its line ends.
fn with_pem_lines(text: &str) -> String {
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(-----BEGIN [A-Z ]+-----)([A-Za-z0-9+/=\s]+)(-----END [A-Z ]+-----)")
            .expect("a valid pattern")
    });
    let block = |found: regex::Captures| {
        let digits: Vec<_> = found[2].chars().filter(|c| !c.is_whitespace()).collect();
        let lines: Vec<_> = digits.chunks(64).map(String::from_iter).collect();
        format!("{}\n{}\n{}\n", &found[1], lines.join("\n"), &found[3])
    };
    BLOCK.captures_iter(text).map(block).collect()
}
