//! The product has no way to panic on request, so this test runs itself again on a pseudo-terminal.

use std::io::Read;
use std::sync::mpsc;
use std::time::Duration;

use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use super::fixtures::stalled;
use crate::console::{Keymap, Role, Theme, run};
use crate::status::Link;

const NAME: &str = "console::tests::panic::the_terminal_is_restored_and_the_message_stays";
const IS_CHILD: &str = "FLUMEN_TEST_PANIC";

#[test]
fn the_terminal_is_restored_and_the_message_stays() {
    if std::env::var_os(IS_CHILD).is_some() {
        return panic_under_a_console();
    }
    let pair = native_pty_system().openpty(PtySize { rows: 24, cols: 80, ..PtySize::default() }).unwrap();
    let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
    command.args(["--exact", NAME, "--nocapture"]);
    command.env(IS_CHILD, "1");
    command.env("RUST_BACKTRACE", "0");
    let mut child = pair.slave.spawn_command(command).unwrap();
    drop(pair.slave);
    let mut reader = pair.master.try_clone_reader().unwrap();
    let (finish, finished) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        // A terminal whose program has ended may fail the last read.
        let _ = reader.read_to_end(&mut bytes);
        finish.send(bytes)
    });
    let bytes = finished.recv_timeout(Duration::from_secs(90)).inspect_err(|_| drop(child.kill())).unwrap();

    let mut parser = vt100::Parser::new(24.try_into().unwrap(), 80.try_into().unwrap(), 0);
    parser.process(&bytes);
    let screen = parser.screen();
    let text = parser.screen().contents();
    assert!(child.wait().unwrap().success(), "{text}");
    assert!(String::from_utf8_lossy(&bytes).contains("STALLED"), "the console was never drawn:\n{text}");
    assert!(!screen.alternate_screen() && !screen.hide_cursor(), "{text}");
    assert!(text.contains("panicked at") && text.contains("on purpose"), "{text}");
    assert!(format!("{:?}", pair.master.get_termios().unwrap().local_flags).contains("ICANON"));
}

fn panic_under_a_console() {
    let (link, end) = Link::new(stalled());
    let (mut requests, _snapshots) = (end.requests, end.snapshots);
    // The console asks for its charts after the first frame, and wakes when that request is dropped.
    std::thread::spawn(move || {
        let _request = requests.blocking_recv();
        panic!("on purpose");
    });
    let looks = (Theme::load("dark".as_ref()).unwrap(), Keymap::default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    assert!(runtime.block_on(run(link, Role::Owner, looks)).is_err());
}
