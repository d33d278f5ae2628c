//! Key stores and trust stores as a component names them, or else as the JVM's global settings do.

use std::io;
use std::path::PathBuf;

use openssl::pkey::{PKey, Private};
use openssl::x509::X509;

use crate::config::{Secret, SystemProperties};
use crate::fault::{Fault, FaultContext};
use crate::java::KeyStore;

#[derive(Clone, Debug, PartialEq)]
pub struct StoreFile {
    pub path: PathBuf,
    password: Option<Secret>,
    /// Where the key's differs from the store's.
    pub key_password: Option<Secret>,
}

pub(super) fn global(system: &SystemProperties, property: &str, variable: &str) -> Option<String> {
    system.get(property).or_else(|| std::env::var(format!("FLUME_SSL_{variable}")).ok())
}

impl StoreFile {
    pub fn keys(system: &SystemProperties, path: Option<PathBuf>, password: Option<Secret>) -> Option<Self> {
        Self::new(system, path, password, "keyStore")
    }

    pub fn trust(system: &SystemProperties, path: Option<PathBuf>, password: Option<Secret>) -> Option<Self> {
        Self::new(system, path, password, "trustStore")
    }

    fn new(
        system: &SystemProperties,
        path: Option<PathBuf>,
        password: Option<Secret>,
        kind: &str,
    ) -> Option<Self> {
        let global = |suffix, variable| {
            let variable = format!("{}_{variable}", kind.to_uppercase());
            global(system, &format!("javax.net.ssl.{kind}{suffix}"), &variable)
        };
        Some(Self {
            path: path.or_else(|| global("", "PATH").map(PathBuf::from))?,
            password: password.or_else(|| global("Password", "PASSWORD").map(Secret::from)),
            key_password: None,
        })
    }

    /// Gives `apply` the key, and its certificate followed by those that vouch for it. Blocks.
    pub fn with_identity<T>(
        &self,
        apply: impl FnOnce(PKey<Private>, Vec<X509>) -> io::Result<T>,
    ) -> Result<T, Fault> {
        let applied = self.load().and_then(|store| match store.key {
            Some(key) if !store.chain.is_empty() => apply(key, store.chain),
            _ => Err(io::Error::other(
                "it holds no private key with a certificate, or needs keystore-password",
            )),
        });
        applied.context("use the keystore", self.path.display())
    }

    /// Gives `apply` every certificate in the store. Blocks.
    pub fn with_anchors<T>(&self, apply: impl FnOnce(Vec<X509>) -> io::Result<T>) -> Result<T, Fault> {
        let applied = self.load().and_then(|store| match [store.trusted, store.chain].concat() {
            anchors if anchors.is_empty() => Err(io::Error::other("it holds no certificate")),
            anchors => apply(anchors),
        });
        applied.context("use the truststore", self.path.display())
    }

    fn load(&self) -> io::Result<KeyStore> {
        let [store, key] =
            [&self.password, &self.key_password].map(|secret| secret.as_ref().map(Secret::expose));
        KeyStore::load(&self.path, store, key)
    }
}
