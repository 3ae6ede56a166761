//! Words for the system call that a thread is blocked in.

/// Gives each call its name, and whether its first argument is a descriptor.
macro_rules! calls {
    ($has_descriptor:literal: $($call:ident)*) => {
        &[$((libc::$call, stringify!($call), $has_descriptor)),*]
    };
}

/// Those that can block for long.
const KNOWN: [&[(i64, &str, bool)]; 2] = [
    calls!(true:
        SYS_read SYS_readv SYS_pread64 SYS_preadv SYS_write SYS_writev SYS_pwrite64 SYS_pwritev
        SYS_fsync SYS_fdatasync SYS_syncfs SYS_sync_file_range SYS_fallocate SYS_ftruncate SYS_flock
        SYS_fcntl SYS_ioctl SYS_fstat SYS_getdents64 SYS_sendfile SYS_splice SYS_copy_file_range
        SYS_connect SYS_accept SYS_accept4 SYS_recvfrom SYS_recvmsg SYS_recvmmsg SYS_sendto
        SYS_sendmsg SYS_sendmmsg
    ),
    calls!(false:
        SYS_futex SYS_nanosleep SYS_clock_nanosleep SYS_pause SYS_poll SYS_ppoll SYS_select
        SYS_pselect6 SYS_epoll_wait SYS_epoll_pwait SYS_io_uring_enter SYS_io_getevents SYS_wait4
        SYS_waitid SYS_clone SYS_clone3 SYS_vfork SYS_open SYS_openat SYS_close SYS_stat SYS_statx
        SYS_newfstatat SYS_rename SYS_renameat SYS_unlink SYS_unlinkat SYS_mkdir SYS_rmdir SYS_sync
        SYS_msync SYS_mmap SYS_munmap SYS_mremap SYS_mprotect SYS_madvise SYS_brk SYS_getrandom
        SYS_semop SYS_rt_sigtimedwait SYS_restart_syscall
    ),
];

/// As `fsync on a file`, and the path of that file if it is one.
///
/// The descriptor is looked up in `/proc`, since asking the file itself could block us too.
pub(super) fn describe((number, first_argument): (i64, u64)) -> (String, Option<String>) {
    let Some(&(_, name, has_descriptor)) = KNOWN.into_iter().flatten().find(|it| it.0 == number)
    else {
        return (format!("system call {number}"), None);
    };
    let name = name.trim_start_matches("SYS_");
    let link =
        || std::fs::read_link(format!("/proc/thread-self/fd/{}", first_argument as u32)).ok();
    let Some(target) = has_descriptor.then(link).flatten() else { return (name.into(), None) };
    let target = target.to_string_lossy();
    let kind = kind_of(&target);
    (format!("{name} on {kind}"), target.starts_with('/').then(|| crate::text::cut(&target).into()))
}

fn kind_of(target: &str) -> &'static str {
    const KINDS: &[(&str, &str)] = &[
        ("socket:", "a socket"),
        ("pipe:", "a pipe"),
        ("anon_inode:[eventfd]", "an eventfd"),
        ("anon_inode:[timerfd]", "a timer"),
        ("/dev/pts/", "a terminal"),
        ("/dev/tty", "a terminal"),
        ("/dev/shm/", "a file"),
        ("/dev/", "a device"),
        ("/", "a file"),
    ];
    let known = KINDS.iter().find(|(start, _)| target.starts_with(start));
    known.map_or("a descriptor", |(_, kind)| kind)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_call_is_named_with_the_kind_of_its_descriptor() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().canonicalize().unwrap().display().to_string();
        let (pipe, _) = std::io::pipe().unwrap();
        let (socket, _) = std::os::unix::net::UnixStream::pair().unwrap();
        let of = |call, descriptor: &dyn AsRawFd| describe((call, descriptor.as_raw_fd() as u64));
        assert_eq!(of(libc::SYS_fsync, &file), ("fsync on a file".into(), Some(path)));
        assert_eq!(of(libc::SYS_read, &pipe), ("read on a pipe".into(), None));
        assert_eq!(of(libc::SYS_recvfrom, &socket), ("recvfrom on a socket".into(), None));
        assert_eq!(of(libc::SYS_futex, &file), ("futex".into(), None));
        assert_eq!(of(9999, &file), ("system call 9999".into(), None));
    }
}
