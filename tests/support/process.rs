use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use super::{connect, wait_for, watchdog};

/// For `agent_with`. The agent picks the port, and `Process::metrics` finds it in the log.
pub const WITH_METRICS: &str = "-Dflume.monitoring.type=http -Dflume.monitoring.port=0";

/// Killed when it is dropped, or when the test binary ends. If a test fails, the end of what it printed is shown.
pub struct Process {
    name: String,
    child: Child,
    log: Arc<Mutex<String>>,
    log_reader: Option<JoinHandle<()>>,
}

impl Process {
    pub fn spawn(name: &str, mut command: Command) -> Self {
        watchdog::kill_at_exit(&mut command);
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let log = Arc::<Mutex<String>>::default();
        let shared = log.clone();
        let log_reader = std::thread::spawn(move || {
            for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
                *shared.lock().unwrap() += &format!("{}\n", String::from_utf8_lossy(&line));
            }
        });
        Self { name: name.to_owned(), child, log, log_reader: Some(log_reader) }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and error so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits for a line that holds `text`, and gives it.
    #[track_caller]
    pub fn expect_log(&self, text: &str) -> String {
        let line = || self.log().lines().find(|line| line.contains(text)).map(String::from);
        wait_for(|| line().ok_or_else(|| format!("{} has not logged `{text}`", self.name)))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, requires a clean exit, and gives the whole log.
    #[track_caller]
    pub fn stop(mut self) -> String {
        self.signal(Signal::TERM);
        assert!(self.wait().success());
        self.log()
    }

    /// As `kill -9`.
    pub fn kill(self) {}

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let status = wait_for(|| {
            self.child.try_wait().unwrap().ok_or_else(|| format!("{} is still running", self.name))
        });
        self.log_reader.take().map(JoinHandle::join);
        status
    }

    /// The body of an answer from the monitoring port.
    pub fn get(&self, path: &str) -> String {
        let line = self.expect_log("metrics are at http://");
        let port = line.split("/metrics").next().unwrap().rsplit(':').next().unwrap().parse().unwrap();
        let (mut socket, mut response) = (connect(port), String::new());
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        response.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    /// The first of Prometheus's samples whose line begins so.
    pub fn sample(&self, start: &str) -> Option<f64> {
        self.get("/prometheus").lines().find(|line| line.starts_with(start))?.rsplit(' ').next()?.parse().ok()
    }

    pub fn metrics(&self) -> serde_json::Value {
        serde_json::from_str(&self.get("/metrics")).unwrap()
    }

    /// A count from `/metrics`, such as `("SINK.k1", "EventDrainSuccessCount")`.
    pub fn metric(&self, component: &str, key: &str) -> u64 {
        self.metrics()[component][key]
            .as_str()
            .and_then(|text| text.parse().ok())
            .unwrap_or_else(|| panic!("no {component} {key}"))
    }

    #[track_caller]
    pub fn expect_metric(&self, component: &str, key: &str, at_least: u64) {
        wait_for(|| match self.metric(component, key) {
            count if count >= at_least => Ok(()),
            count => Err(format!("{component} {key} is {count}, and not {at_least}")),
        });
    }

    /// What its descriptors point to.
    pub fn open_files(&self) -> Vec<String> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().flatten();
        descriptors
            .filter_map(|entry| Some(fs::read_link(entry.path()).ok()?.display().to_string()))
            .collect()
    }

    /// A figure from `/proc/PID/status`, such as `VmHWM`, in bytes.
    pub fn memory(&self, figure: &str) -> u64 {
        memory_of(self.pid(), figure)
    }
}

pub fn memory_of(pid: u32, figure: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().map(|line| line.chars().take(300).collect::<String>()).collect();
            println!(
                "---- the end of {}'s log\n{}",
                self.name,
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}
