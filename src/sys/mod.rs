//! The foreign calls that no safe crate offers. All of the project's `unsafe` is under this module.
#![allow(unsafe_code)]

mod common_name;
#[cfg(feature = "gssapi")]
mod cyrus;
pub mod groups;
pub mod gssapi;
pub mod kafka;
pub mod kafka_groups;
mod user_name;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

pub use common_name::accept_common_names;
pub use user_name::user_name;

/// Changes when the host restarts.
pub fn boot_id() -> Option<&'static str> {
    static ID: LazyLock<Option<String>> =
        LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());
    ID.as_deref().map(str::trim)
}

/// Hands freed memory back to the system. glibc otherwise keeps the peak of a backlog for good.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: takes no pointer, and may be called from any thread at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Makes a process group the foreground job of the terminal on standard input. A caller in the background would
/// be stopped for that, so the signal is held off.
pub fn set_foreground_job(group: rustix::process::Pid) -> std::io::Result<()> {
    // SAFETY: a `sigset_t` is plain integers, both sets outlive the calls, and only this thread's mask changes.
    unsafe {
        let (mut blocked, mut before): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigemptyset(&raw mut blocked);
        libc::sigaddset(&raw mut blocked, libc::SIGTTOU);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut before);
        let set = rustix::termios::tcsetpgrp(std::io::stdin(), group);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        Ok(set?)
    }
}

/// Whether some process has this file open for writing. `None` when the system will not say, as
/// for another user's file or on a network file system.
pub fn has_writer(file: &File) -> Option<bool> {
    // NFS, CIFS and SMB2, which refuse a lease that the server has not granted, writer or not.
    const ASKS_A_SERVER: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
    // FUSE, Ceph, 9P, Lustre, GFS2 and OCFS2, where a lease says nothing of other hosts.
    const IS_SHARED: [u32; 6] =
        [0x6573_5546, 0x00c3_6400, 0x0102_1997, 0x0bd0_0bd0, 0x0116_1970, 0x7461_636f];
    let file_system = rustix::fs::fstatfs(file).map_or(0, |status| status.f_type as u32);
    if ASKS_A_SERVER.contains(&file_system) {
        return None;
    }
    has_local_writer(file).filter(|has_writer| *has_writer || !IS_SHARED.contains(&file_system))
}

fn has_local_writer(file: &File) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    let fd = file.as_raw_fd();
    // SAFETY: the descriptor is open while `file` is borrowed, and these commands take integers.
    unsafe {
        // A writer that turns up while we hold the lease raises a signal. The default one is fatal.
        if libc::fcntl(fd, F_SETSIG, libc::SIGURG) != 0 {
            return None;
        }
        if libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK) == 0 {
            libc::fcntl(fd, libc::F_SETLEASE, libc::F_UNLCK);
            return Some(false);
        }
    }
    (std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)).then_some(true)
}

/// How many datagrams the kernel has dropped for want of room in this socket's buffer. It wraps around.
pub fn dropped_datagrams(socket: &impl AsRawFd) -> Option<u32> {
    const SO_MEMINFO: libc::c_int = 55;
    // The count of drops is the last of these.
    let mut figures = [0_u32; 9];
    let mut length = size_of_val(&figures) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes to `figures`, and both outlive the call.
    let result = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            SO_MEMINFO,
            figures.as_mut_ptr().cast(),
            &raw mut length,
        )
    };
    (result == 0).then_some(figures[8])
}

/// Takes the kind of lock that Java's `FileChannel.tryLock` takes and sees, which `flock` is not.
/// It belongs to this handle rather than to the process, so closing another handle cannot drop it.
pub fn try_lock_for_writing(file: &File) -> std::io::Result<bool> {
    match lock_call(file, libc::F_OFD_SETLK) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        result => result.map(|_| true),
    }
}

pub fn is_locked_for_writing(file: &File) -> bool {
    lock_call(file, libc::F_OFD_GETLK).is_ok_and(|holder| i32::from(holder.l_type) != libc::F_UNLCK)
}

fn lock_call(file: &File, command: libc::c_int) -> std::io::Result<libc::flock> {
    // SAFETY: `flock` is plain integers, and all zeros means the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_WRLCK as _;
    // SAFETY: the descriptor is open while `file` is borrowed, and `lock` outlives the call.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) };
    if result == 0 { Ok(lock) } else { Err(std::io::Error::last_os_error()) }
}
