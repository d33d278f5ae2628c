//! An HDFS cluster, through `hdfs-native`.

use std::io::{self, ErrorKind};
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use tokio::runtime::{Handle, Runtime};

use super::site::Site;
use super::url::DEFAULT_PORT;
use super::{FileSystem, Output, Scheme, directory_of, normalized};
use crate::files::if_present;
use crate::text;
use crate::wire::sasl::on_this_host;

const COPY_BYTES: usize = 4 << 20;
const AUTHENTICATION: &str = "hadoop.security.authentication";

/// Who we are to a cluster.
#[derive(Clone, Debug, Default)]
pub struct Login {
    pub kerberos: Option<(String, PathBuf)>,
    pub proxy_user: Option<String>,
}

pub struct Cluster {
    authority: String,
    client: Client,
    options: WriteOptions,
    /// The client drops the reason that a NameNode gives when it turns a connection down.
    likely_refusal: String,
    engine: Arc<ClientRuntime>,
}

/// Runs the client's tasks. They renew leases and keep pipelines open for as long as their runtime
/// lives, even for a file that was dropped, so each connection has a runtime to end them with.
struct ClientRuntime {
    runtime: Option<Runtime>,
    handle: Handle,
    call_timeout: Duration,
}

impl ClientRuntime {
    fn call<T>(&self, call: impl Future<Output = Result<T, HdfsError>>) -> io::Result<T> {
        let call = AssertUnwindSafe(call).catch_unwind();
        match self.handle.block_on(async { tokio::time::timeout(self.call_timeout, call).await }) {
            Ok(Ok(answer)) => answer.map_err(to_io_error),
            Ok(Err(_)) => Err(io::Error::other("the HDFS client failed; see the log")),
            Err(_) => Err(io::Error::new(
                ErrorKind::TimedOut,
                format!("no reply within {} (hdfs.callTimeout)", text::duration(self.call_timeout)),
            )),
        }
    }
}

impl Drop for ClientRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Cluster {
    /// Connects at the first call.
    pub fn new(authority: &str, mut site: Site, login: &Login, call_timeout: Duration) -> io::Result<Self> {
        let options = write_options(&site)?;
        let address = locate(authority, &mut site);
        // Hadoop takes any letter case here, and the client takes `SIMPLE` for Kerberos.
        site.values.entry(AUTHENTICATION.into()).and_modify(|method| method.make_ascii_lowercase());

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("hdfs-io")
            .enable_all()
            .build()?;
        let engine = Arc::new(ClientRuntime {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            call_timeout,
        });
        let mut builder = ClientBuilder::new()
            .with_url(format!("hdfs://{address}"))
            .with_io_runtime(engine.handle.clone())
            // The client must not look for Hadoop's files by itself.
            .with_config_dir("/dev/null");
        if let Some((principal, keytab)) = &login.kerberos {
            let unreadable =
                |error: io::Error| io::Error::other(format!("the keytab {}: {error}", keytab.display()));
            std::fs::File::open(keytab).map_err(unreadable)?;
            site.values.insert(AUTHENTICATION.into(), "kerberos".into());
            builder = builder
                .with_kerberos_principal(on_this_host(principal)?)
                .with_kerberos_keytab(keytab.to_string_lossy());
        }
        if let Some(user) = &login.proxy_user {
            builder = builder.with_user(user);
        }
        let has_kerberos = site.get(AUTHENTICATION).is_some_and(|method| method != "simple");
        let likely_refusal = match &login.proxy_user {
            _ if !has_kerberos => "it requires Kerberos, or if this is not its RPC port".into(),
            Some(user) => format!("hadoop.proxyuser does not let this principal act for {user}"),
            None => "this principal is not authorised".into(),
        };
        let client = builder.with_config(site.values).build().map_err(to_io_error)?;
        Ok(Self { authority: authority.to_owned(), client, options, likely_refusal, engine })
    }

    fn open(&self, path: &str, overwrite: bool) -> io::Result<Box<dyn Output>> {
        let writer = self.engine.call(self.client.create(path, self.options.clone().overwrite(overwrite)))?;
        Ok(Box::new(ClusterFile { writer, is_empty: true, engine: self.engine.clone() }))
    }
}

impl FileSystem for Cluster {
    fn scheme(&self) -> Scheme {
        Scheme::Hdfs(self.authority.clone())
    }

    fn reach(&self, directory: &str) -> io::Result<String> {
        let directory = normalized(directory);
        match if_present(self.engine.call(self.client.get_file_info(&directory))) {
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {
                Err(io::Error::other(format!("{error}, as it does if {}", self.likely_refusal)))
            }
            answer => answer.map(|_| directory),
        }
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn Output>> {
        self.open(path, false)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        if directory_of(from) != directory_of(to) {
            // Whoever may read a file may enter its directory.
            let permission = self.options.permission | (self.options.permission & 0o444) >> 2;
            self.engine.call(self.client.mkdirs(&normalized(directory_of(to)), permission, true))?;
        }
        self.engine.call(self.client.rename(from, to, false))
    }

    fn delete(&self, path: &str) -> io::Result<()> {
        self.engine.call(self.client.delete(path, false)).map(drop)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        self.engine.call(async { self.client.read(path).await?.read_bytes(limit).await }).map(Vec::from)
    }

    fn take_over(&self, path: &str) -> io::Result<Option<u64>> {
        if !self.engine.call(self.client.recover_lease(path))? {
            return Ok(None);
        }
        Ok(Some(self.engine.call(self.client.get_file_info(path))?.length as u64))
    }

    /// The client cannot truncate, so a copy under a hidden name takes the file's place.
    fn cut(&self, path: &str, length: u64, tail: &[u8]) -> io::Result<()> {
        let copy_path = format!("{}.flumen-{:08x}", directory_of(path), crc32c::crc32c(path.as_bytes()));
        let reader = self.engine.call(self.client.read(path))?;
        let mut copy = self.open(&copy_path, true)?;
        for offset in (0..length as usize).step_by(COPY_BYTES) {
            let count = COPY_BYTES.min(length as usize - offset);
            copy.write(&mut self.engine.call(reader.read_range(offset, count))?.into())?;
        }
        copy.write(&mut tail.to_vec())?;
        copy.close()?;
        self.engine.call(self.client.rename(&copy_path, path, true))
    }
}

struct ClusterFile {
    writer: FileWriter,
    is_empty: bool,
    engine: Arc<ClientRuntime>,
}

impl Output for ClusterFile {
    fn is_empty(&mut self) -> io::Result<bool> {
        Ok(self.is_empty)
    }

    fn write(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        self.is_empty = false;
        self.engine.call(self.writer.write_bytes(std::mem::take(bytes).into())).map(drop)
    }

    fn commit(&mut self) -> io::Result<()> {
        self.engine.call(self.writer.hsync())
    }

    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.engine.call(self.writer.close())
    }
}

/// Gives a name service, or else a host with its port, and sets the client up to fail over within it.
fn locate(authority: &str, site: &mut Site) -> String {
    // Hadoop allows the default port after the name of a service.
    let service = authority.strip_suffix(&format!(":{DEFAULT_PORT}")).unwrap_or(authority);
    let key = format!("dfs.ha.namenodes.{service}");
    let name_nodes: Vec<_> =
        site.get(&key).into_iter().flat_map(|list| list.split(',')).map(str::trim).collect();
    let has_port = authority.rsplit(']').next().is_some_and(|end| end.contains(':'));
    let address = if !name_nodes.is_empty() {
        service.to_owned()
    } else if has_port {
        authority.to_owned()
    } else {
        format!("{authority}:{DEFAULT_PORT}")
    };
    // Enough to ride out a failover. Beyond that the runner retries, and shows the cause meanwhile.
    let attempts = (name_nodes.len() * 3).to_string();
    let name_nodes = name_nodes.join(",");
    site.values.entry("dfs.client.failover.max.attempts".into()).or_insert(attempts);
    site.values.insert(key, name_nodes);
    address
}

/// What the client's own settings say of new files. For the rest the NameNode's defaults apply.
fn write_options(site: &Site) -> io::Result<WriteOptions> {
    fn setting<T>(site: &Site, key: &str, parse: fn(&str) -> Option<T>) -> io::Result<Option<T>> {
        let unreadable = |text| io::Error::other(format!("Hadoop's {key} is `{text}`, which cannot be read"));
        site.get(key).map(|text| parse(text).ok_or_else(|| unreadable(text))).transpose()
    }
    Ok(WriteOptions {
        replication: setting(site, "dfs.replication", |text| text.parse().ok())?,
        block_size: setting(site, "dfs.blocksize", size)?.or(setting(site, "dfs.block.size", size)?),
        permission: 0o666 & !setting(site, "fs.permissions.umask-mode", umask)?.unwrap_or(0o022),
        ..WriteOptions::default()
    })
}

/// `134217728` or `128m`.
fn size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "k", "m", "g", "t"].iter().position(|unit| unit.eq_ignore_ascii_case(&text[digits.len()..]))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

/// `027` or `u=rwx,g=rx,o=`.
fn umask(text: &str) -> Option<u32> {
    let bits = |letters: &str, values: [(char, u32); 3]| -> u32 {
        values.iter().filter(|(letter, _)| letters.contains([*letter, 'a'])).map(|(_, value)| value).sum()
    };
    u32::from_str_radix(text, 8).ok().or_else(|| {
        text.split(',').try_fold(0o777, |mask, clause| {
            let (who, what) = clause.split_once('=')?;
            let allowed =
                bits(who, [('u', 0o100), ('g', 0o10), ('o', 1)]) * bits(what, [('r', 4), ('w', 2), ('x', 1)]);
            Some(mask & !allowed)
        })
    })
}

/// Keeps the kind of an error, and of a Java exception only the first line.
fn to_io_error(error: HdfsError) -> io::Error {
    let first_line = |text: &str| text.lines().next().unwrap_or_default().trim().to_owned();
    match error {
        HdfsError::IOError(error) if error.kind() == ErrorKind::ConnectionAborted => {
            io::Error::new(ErrorKind::ConnectionAborted, "the NameNode closed the connection")
        }
        HdfsError::IOError(error) if error.kind() == ErrorKind::UnexpectedEof => {
            io::Error::other("a node closed the connection early; its log has the reason")
        }
        HdfsError::IOError(error) => error,
        // A file in a directory's place must not read as a name that is taken, for which callers try the next.
        HdfsError::AlreadyExists(text) if first_line(&text).contains("is not a directory") => {
            io::Error::new(ErrorKind::NotADirectory, first_line(&text))
        }
        HdfsError::AlreadyExists(text) => io::Error::new(ErrorKind::AlreadyExists, first_line(&text)),
        HdfsError::FileNotFound(path) => io::Error::new(ErrorKind::NotFound, format!("there is no {path}")),
        HdfsError::IsADirectoryError(path) => {
            io::Error::new(ErrorKind::IsADirectory, format!("there is a directory at {path}"))
        }
        HdfsError::InvalidPath(text) => {
            io::Error::new(ErrorKind::InvalidInput, format!("the path is not valid: {}", first_line(&text)))
        }
        HdfsError::RPCError(class, text) | HdfsError::FatalRPCError(class, text) => {
            let class = class.rsplit(['.', '$']).next().unwrap_or_default();
            let kind = match class {
                "FileNotFoundException" => ErrorKind::NotFound,
                "AccessControlException" => ErrorKind::PermissionDenied,
                "ParentNotDirectoryException" => ErrorKind::NotADirectory,
                "InvalidPathException" | "IllegalArgumentException" => ErrorKind::InvalidInput,
                _ if class.ends_with("QuotaExceededException") => ErrorKind::QuotaExceeded,
                _ => ErrorKind::Other,
            };
            io::Error::new(kind, format!("{} ({class})", first_line(&text)))
        }
        HdfsError::GSSAPIError(_, _, text) => io::Error::other(format!("Kerberos: {}", first_line(&text))),
        other => io::Error::other(first_line(&other.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_service_may_have_the_default_port_and_a_host_gets_it() {
        for (authority, address) in [
            ("lake", "lake"),
            ("lake:8020", "lake"),
            ("nn", "nn:8020"),
            ("nn:8020", "nn:8020"),
            ("nn:9000", "nn:9000"),
            ("[::1]", "[::1]:8020"),
        ] {
            let mut site = Site::default();
            site.values.insert("dfs.ha.namenodes.lake".into(), "a, b".into());
            assert_eq!(locate(authority, &mut site), address);
        }
    }

    #[test]
    fn a_file_in_the_place_of_a_directory_is_not_a_name_that_is_taken() {
        let kind = |text: &str| to_io_error(HdfsError::AlreadyExists(text.into())).kind();
        assert_eq!(kind("Parent path is not a directory: /logs/web 2024"), ErrorKind::NotADirectory);
        assert_eq!(kind("Path is not a directory: /logs/web"), ErrorKind::NotADirectory);
        assert_eq!(kind("/logs/web.1 for client 127.0.0.1 already exists"), ErrorKind::AlreadyExists);
    }

    #[test]
    fn sizes_and_masks_as_hadoop_writes_them() {
        assert_eq!(["1024", "128M", "1x", ""].map(size), [Some(1024), Some(128 << 20), None, None]);
        assert_eq!(
            ["027", "u=rwx,g=rx,o=", "a=r", "9"].map(umask),
            [Some(0o027), Some(0o027), Some(0o333), None]
        );
    }
}
