//! The properties of TLS and SASL, which mean something only together.

use std::path::PathBuf;
use std::sync::LazyLock;

use openssl::ssl::cipher_name;
use regex::Regex;

use super::translation::Translation;
use crate::config::{Secret, SystemProperties};
use crate::wire::kafka::jaas::Login;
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
        const SUPPORTED: &str = "flumen has PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512";
        match self.java.get("sasl.mechanism").map(|name| name.to_ascii_uppercase()) {
            Some(name) if ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].contains(&&*name) => {
                self.put("sasl.mechanism", name)
            }
            Some(name) => {
                return self.refuse_value("sasl.mechanism", &name, &format!("is not supported; {SUPPORTED}"));
            }
            None => {
                return self.refuse("sasl.mechanism", format!("is Kerberos unless it is set; {SUPPORTED}"));
            }
        }
        match (
            self.java.get("sasl.jaas.config").map(|entry| Login::parse(entry)),
            system.get("java.security.auth.login.config"),
        ) {
            (Some(Ok(Login { user, password })), _) => {
                self.put("sasl.username", user);
                self.put("sasl.password", password.expose());
            }
            (Some(Err(cause)), _) => self.refuse("sasl.jaas.config", cause),
            (None, Some(path)) => self.settings.jaas_file = Some(path.trim_start_matches('=').into()),
            (None, None) => self.refuse(
                "sasl.jaas.config",
                "is required, unless -Djava.security.auth.login.config names a file",
            ),
        }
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
