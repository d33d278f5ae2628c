//! Real servers that speak MySQL's protocol: MySQL, MariaDB, and OceanBase's engine.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{PipeWriter, Write};
use std::process::{Command, Stdio};

use super::{FLUMEN, Process, Scratch, Signal, free_port, peer, wait_for};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    MariaDb,
    MySql,
    OceanBase,
}

/// Has the user `root` without a password, and the database `test`. It is killed when it is dropped.
///
/// OceanBase's engine listens on every address, so it has a network namespace of its own, and whatever
/// is to reach it must come from `command` or `agent`.
pub struct Database {
    pub engine: Engine,
    /// The server's `TZ`.
    system_zone: &'static str,
    server: Option<Process>,
    namespace: Option<Process>,
    /// For MariaDB it holds `server.crt`, the certificate for `localhost` with which it offers TLS.
    pub home: Scratch,
    pub port: u16,
}

impl Database {
    fn stopped(engine: Engine, system_zone: &'static str) -> Self {
        Self { engine, system_zone, server: None, namespace: None, home: Scratch::new(), port: free_port() }
    }

    pub fn mysql_in(system_zone: &'static str) -> Self {
        let mut database = Self::stopped(Engine::MySql, system_zone);
        let output = database.mysqld().arg("--initialize-insecure").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        database.restart();
        database
    }

    fn mysqld(&self) -> Command {
        let mut server = self.home.command(peer("mysql").join("bin/mysqld"));
        let options = "--no-defaults --skip-log-bin --performance-schema=OFF --innodb-doublewrite=OFF \
                       --innodb-redo-log-capacity=32M --innodb-flush-method=nosync";
        server
            .args(options.split_whitespace())
            .arg(format!("--datadir={}", self.home.path("data").display()));
        server.args(rustix::process::geteuid().is_root().then_some("--user=root"));
        server
    }

    pub fn mariadb() -> Self {
        Self::mariadb_in("UTC")
    }

    pub fn mariadb_in(system_zone: &'static str) -> Self {
        let mut database = Self::stopped(Engine::MariaDb, system_zone);
        database.write_certificate("server", "localhost");
        let home = &database.home;
        let mut install = home.command("mariadb-install-db");
        install.args([
            "--no-defaults",
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
            "--force",
            "--innodb-log-file-size=16M",
        ]);
        install.env("TMPDIR", home.root());
        let output = install.arg(format!("--datadir={}", home.path("data").display())).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        database.restart();
        database
    }

    /// MariaDB offers it from its next start. An empty `dns_name` is left out.
    pub fn write_certificate(&self, common_name: &str, dns_name: &str) {
        self.home.certificate_for("server", 10, common_name, dns_name);
        let pem = self.home.read("server.pem");
        let key = openssl::pkey::PKey::private_key_from_pem_passphrase(pem.as_bytes(), b"testpass").unwrap();
        self.home.write("server.key", key.private_key_to_pem_pkcs8().unwrap());
    }

    pub fn oceanbase() -> Self {
        let mut database = Self { port: 2881, ..Self::stopped(Engine::OceanBase, "UTC") };
        // The engine wants an interface with an IP and a hardware address. Both ends of this one stay inside.
        let script = "PATH=$PATH:/usr/sbin && ip link set lo up && ip link add near type veth peer name far \
                      && ip address add 192.0.2.1/32 dev near && ip link set near up && ip link set far up && echo ready && exec cat";
        let mut unshare = database.home.command("unshare");
        unshare.args(["--map-root-user", "--net", "/bin/sh", "-c", script]).stdin(Stdio::piped());
        let namespace = Process::spawn("namespace", unshare);
        namespace.expect_log("ready");
        database.namespace = Some(namespace);
        database.restart();
        database
    }

    pub fn is_oceanbase(&self) -> bool {
        self.engine == Engine::OceanBase
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        self.server = None;
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(server) = &self.server {
            server.signal(signal);
        }
    }

    /// Kills it if it runs, and waits until it is back with its data.
    pub fn restart(&mut self) {
        self.kill();
        let (home, port) = (self.home.root().display(), self.port);
        let mut command = if self.is_oceanbase() {
            let package = peer("oceanbase").join("pylibseekdb");
            let mut engine = self.command(&self.home, package.join("seekdb"));
            engine.env("TELEMETRY_ENABLED", "false").env("LD_LIBRARY_PATH", package);
            engine.args(["--nodaemon", "--port", &port.to_string(), "--base-dir", &format!("{home}/data")]);
            engine.args(
                ["memory_limit=2G", "log_disk_size=2G", "datafile_size=256M"]
                    .iter()
                    .flat_map(|one| ["--parameter", one]),
            );
            engine
        } else if self.engine == Engine::MySql {
            let mut server = self.mysqld();
            server.args([
                "--mysqlx=OFF",
                "--bind-address=127.0.0.1",
                "--socket=socket",
                &format!("--port={port}"),
            ]);
            server
        } else {
            let mut server = self.home.command("/usr/sbin/mariadbd");
            let options = "--no-defaults --bind-address=127.0.0.1 --socket=socket --skip-name-resolve --innodb-log-file-size=16M \
                           --character-set-server=utf8mb4 --ssl-cert=../server.crt --ssl-key=../server.key --ssl-ca=../server.crt";
            server
                .args(options.split_whitespace())
                .args([format!("--datadir={home}/data"), format!("--port={port}")]);
            server.args(rustix::process::geteuid().is_root().then_some("--user=root"));
            server
        };
        // A server that starts deletes the temporary tables in its directory, which crashes their owner.
        command.env("TZ", self.system_zone).env("TMPDIR", self.home.root());
        self.server = Some(Process::spawn("database", command));
        wait_for(|| self.run("CREATE DATABASE IF NOT EXISTS test", None));
    }

    /// A program that runs in `scratch` and can reach the server at `127.0.0.1`.
    pub fn command(&self, scratch: &Scratch, program: impl AsRef<OsStr>) -> Command {
        let Some(namespace) = &self.namespace else { return scratch.command(program) };
        let mut nsenter = scratch.command("nsenter");
        nsenter
            .args(["--user", "--preserve-credentials", "--net", "--target", &namespace.pid().to_string()])
            .arg(program);
        nsenter
    }

    /// As `Scratch::agent`, where it can reach the server.
    pub fn agent(&self, scratch: &Scratch, name: &str, configuration: &str) -> Process {
        scratch.agent_through(self.command(scratch, FLUMEN), name, configuration, "")
    }

    /// Runs statements as `root` in `test`. Gives a line for each row, with tabs between the columns.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.run(statements, Some("test")).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Runs statements, and keeps their session with its locks until what this gives is dropped.
    pub fn hold(&self, statements: &str) -> (Process, PipeWriter) {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writeln!(writer, "{statements}; SELECT 'held';").unwrap();
        let mut client = self.client(Some("test"));
        client.arg("--unbuffered").stdin(reader);
        let holder = Process::spawn("client", client);
        holder.expect_log("held");
        (holder, writer)
    }

    fn client(&self, database: Option<&str>) -> Command {
        let options = "--no-defaults --batch --raw --skip-column-names --default-character-set=utf8mb4 --skip-ssl -h127.0.0.1 -uroot";
        let mut client = self.command(&self.home, "mariadb");
        client.args(options.split(' ')).arg(format!("-P{}", self.port)).args(database);
        client
    }

    fn run(&self, statements: &str, database: Option<&str>) -> Result<String, String> {
        let script = tempfile::NamedTempFile::new_in(self.home.root()).unwrap();
        std::fs::write(&script, statements).unwrap();
        let output = self.client(database).stdin(File::open(&script).unwrap()).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }
}
