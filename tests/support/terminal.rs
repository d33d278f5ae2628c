use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use super::{FLUMEN, Scratch, wait_for};

/// flumen on a pseudo-terminal. Killed when it is dropped.
pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    parser: Arc<Mutex<vt100::Parser>>,
}

impl Terminal {
    pub fn open(scratch: &Scratch, arguments: &str) -> Self {
        Self::open_with(scratch, arguments, (80, 24), &[])
    }

    pub fn open_with(
        scratch: &Scratch,
        arguments: &str,
        (cols, rows): (u16, u16),
        environment: &[(&str, &str)],
    ) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(FLUMEN);
        command.args(arguments.split_whitespace());
        command.cwd(scratch.root());
        for name in &["XDG_STATE_HOME", "XDG_CONFIG_HOME", "NO_COLOR"] {
            command.env_remove(name);
        }
        for name in &["HOME", "TMPDIR"] {
            command.env(name, scratch.root());
        }
        for (name, value) in environment.iter() {
            command.env(name, value);
        }
        let child = pair.slave.spawn_command(command).unwrap();
        let parser =
            Arc::new(Mutex::new(vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0)));
        let (mut output, shared) = (pair.master.try_clone_reader().unwrap(), parser.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shared.lock().unwrap().process(&buffer[..length]);
            }
        });
        Self { child, keyboard: pair.master.take_writer().unwrap(), master: pair.master, parser }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn screen(&self) -> String {
        self.with_screen(|screen| screen.rows(0, u16::MAX).collect::<Vec<_>>().join("\n"))
    }

    pub fn with_screen<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> T {
        look(self.parser.lock().unwrap().screen())
    }

    /// The rows above the tabs, as one line.
    pub fn verdict(&self) -> String {
        let screen = self.screen();
        let top = screen.lines().take(6).take_while(|row| !row.contains(" Flows "));
        top.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn expect_verdict(&self, texts: &[&str]) {
        wait_for(|| match self.verdict() {
            verdict if texts.iter().all(|text| verdict.contains(text)) => Ok(()),
            _ => Err(format!("the verdict lacks some of {texts:?}:\n{}", self.screen())),
        });
    }

    /// Reads nothing that the program prints during `work`, for which `keys` should make it print much.
    pub fn freeze_during(&mut self, keys: &str, work: impl FnOnce()) {
        let parser = self.parser.clone();
        let _frozen = parser.lock().unwrap();
        self.press(keys);
        work();
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Waits for a screen that shows `text`, and gives it.
    #[track_caller]
    pub fn expect(&self, text: &str) -> String {
        wait_for(|| match self.screen() {
            screen if screen.contains(text) => Ok(screen),
            screen => Err(format!("`{text}` is not on the screen:\n{screen}")),
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    /// Waits for the process to end with status 0, and requires the terminal to be as it was.
    #[track_caller]
    pub fn expect_clean_exit(&mut self) {
        let status = wait_for(|| {
            self.child.try_wait().unwrap().ok_or_else(|| format!("still running:\n{}", self.screen()))
        });
        assert!(status.success(), "{status}:\n{}", self.screen());
        wait_for(|| {
            let parser = self.parser.lock().unwrap();
            let is_restored = !parser.screen().alternate_screen() && !parser.screen().hide_cursor();
            is_restored.then_some(()).ok_or_else(|| "the screen is not restored".to_owned())
        });
        assert!(
            format!("{:?}", self.master.get_termios().unwrap().local_flags).contains("ICANON"),
            "still in raw mode"
        );
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
