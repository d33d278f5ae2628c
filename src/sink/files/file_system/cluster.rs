//! An HDFS cluster, as a file system whose calls block.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Handle, Runtime};

use super::{FileSystem, Leftover, Output, Scheme, directory_of, normalized};
use crate::files::if_present;
use crate::sink::files::notes::NotedFileId;
use crate::text;
use crate::wire::hdfs::{self, Client, FileWriter, Health, Replication, Settings};

pub struct Cluster {
    authority: String,
    home: String,
    client: Arc<Client>,
    runtime: Arc<ClientRuntime>,
}

/// Has the tasks that renew the lease and keep idle pipelines open, and ends them when it is dropped. The
/// work of a call is done on the thread that makes it.
struct ClientRuntime {
    runtime: Option<Runtime>,
    handle: Handle,
    call_timeout: Duration,
}

impl ClientRuntime {
    fn call<T>(&self, call: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let answer = self.handle.block_on(async { tokio::time::timeout(self.call_timeout, call).await });
        answer.map_err(|_| {
            let cause = format!("no reply within {} (hdfs.callTimeout)", text::duration(self.call_timeout));
            io::Error::new(ErrorKind::TimedOut, cause)
        })?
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
    pub fn new(
        authority: &str,
        settings: Settings,
        health: Arc<Health>,
        call_timeout: Duration,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("hdfs-io")
            .enable_all()
            .build()?;
        let home = settings.home.clone();
        let client = Client::new(settings, health);
        runtime.spawn(client.clone().renew_lease());
        let runtime =
            ClientRuntime { handle: runtime.handle().clone(), runtime: Some(runtime), call_timeout };
        Ok(Self { authority: authority.to_owned(), home, client, runtime: Arc::new(runtime) })
    }

    fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { normalized(path) } else { normalized(&format!("/{}/{path}", self.home)) }
    }
}

impl FileSystem for Cluster {
    fn scheme(&self) -> Scheme {
        Scheme::Hdfs(self.authority.clone())
    }

    fn reach(&self, directory: &str) -> io::Result<String> {
        match if_present(self.runtime.call(self.client.status(&self.absolute(directory)))) {
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {
                Err(io::Error::other(format!("{error}, as it does if this is not its RPC port")))
            }
            answer => answer.map(|_| normalized(directory)),
        }
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn Output>> {
        let writer = self.runtime.call(FileWriter::create(&self.client, &self.absolute(path)))?;
        Ok(Box::new(ClusterFile { writer, length: 0, runtime: self.runtime.clone() }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        if directory_of(from) != directory_of(to) {
            self.runtime.call(self.client.make_directories(&self.absolute(directory_of(to))))?;
        }
        self.runtime.call(self.client.rename(&self.absolute(from), &self.absolute(to)))
    }

    fn delete(&self, path: &str) -> io::Result<()> {
        self.runtime.call(self.client.delete(&self.absolute(path)))
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        self.runtime.call(hdfs::read(&self.client, &self.absolute(path), limit))
    }

    fn take_over(&self, path: &str, id: Option<NotedFileId>) -> io::Result<Option<Leftover>> {
        let path = self.absolute(path);
        if let Some(id) = id
            && self.runtime.call(self.client.status(&path))?.id != id.number
        {
            return Err(ErrorKind::NotFound.into());
        }
        if !self.runtime.call(self.client.recover_lease(&path))? {
            return Ok(None);
        }
        let status = self.runtime.call(self.client.status(&path))?;
        let id = NotedFileId { number: status.id, ..NotedFileId::default() };
        Ok(Some(Leftover { id, length: status.length, content: None }))
    }

    fn is_closed(&self, path: &str) -> io::Result<bool> {
        self.runtime.call(self.client.is_closed(&self.absolute(path)))
    }

    fn cut(&self, path: &str, length: u64, tail: &[u8]) -> io::Result<()> {
        let path = self.absolute(path);
        self.runtime.call(self.client.truncate(&path, length))?;
        if tail.is_empty() {
            return Ok(());
        }
        self.runtime.call(async {
            let mut writer = FileWriter::append(&self.client, &path).await?;
            writer.write(tail).await?;
            writer.close().await
        })
    }
}

struct ClusterFile {
    writer: FileWriter,
    length: u64,
    runtime: Arc<ClientRuntime>,
}

impl Output for ClusterFile {
    fn id(&self) -> io::Result<NotedFileId> {
        Ok(NotedFileId { number: self.writer.id(), ..NotedFileId::default() })
    }

    fn length(&mut self) -> io::Result<u64> {
        Ok(self.length)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len() as u64;
        self.runtime.call(self.writer.write(bytes))
    }

    fn commit(&mut self) -> io::Result<()> {
        self.runtime.call(self.writer.sync())
    }

    fn replication(&self) -> Option<Replication> {
        Some(self.writer.replication())
    }

    fn close(self: Box<Self>) -> io::Result<()> {
        self.runtime.call(self.writer.close())
    }
}
