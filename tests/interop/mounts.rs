//! A position file that is mounted by itself, as containers do. Only the agent has the mount namespace.

use crate::support::*;

#[test]
fn a_position_file_that_is_a_bind_mount_is_saved_also_in_a_read_only_directory() {
    for first in ["true", "mount --bind -o ro state state"] {
        let scratch = Scratch::new();
        scratch.write("state/positions.json", "");
        scratch.write("volume.json", "[]");
        for round in 0..2 {
            scratch.append("in/a.log", numbered(round * 10..round * 10 + 10));
            let script =
                format!("{first} && mount --bind volume.json state/positions.json && exec \"$0\" \"$@\"");
            let mut unshare = scratch.command("unshare");
            unshare.args(["--map-root-user", "--mount", "/bin/sh", "-c", &script, FLUMEN]);
            let agent = scratch.agent_through(unshare, "a", &flow(TAIL, MEMORY, ROLL), "");
            scratch.expect_output(numbered(0..round * 10 + 10));
            let log = agent.stop();
            assert!(!log.contains("cannot"), "{log}");
        }
        assert!(scratch.read("volume.json").contains(r#""pos":300"#));
    }
}
