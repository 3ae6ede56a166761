//! A program may enter a seccomp sandbox after start-up that allows only its own system calls and those
//! that the manual lists for its settings. Any other call kills it.

use std::time::{Duration, Instant};

use crate::child::{Ended, Program, completed, counts, program};

tests! {
    the_least_settings_need_only_the_first_rows,
    standby_needs_no_more,
    thread_times_need_their_row,
    #[cfg(feature = "stacks")]
    stacks_need_their_rows,
    cpu_time_and_a_budget_need_their_row,
    files_need_their_row,
    a_signal_needs_its_row,
    #[cfg(feature = "cli")]
    the_local_socket_needs_its_row,
    #[cfg(feature = "http")]
    the_port_needs_that_row_too,
    #[cfg(feature = "otlp")]
    otlp_needs_its_row,
}

/// What the test's program needs when switched off.
const OWN: &str = "clock_nanosleep,exit_group,read,sigaltstack,write,brk,mmap,munmap";

macro_rules! numbers {
    ($($call:ident)*) => { &[$((stringify!($call), libc::$call)),*] };
}

const NUMBERS: &[(&str, libc::c_long)] = numbers! {
    SYS_accept4 SYS_bind SYS_brk SYS_clock_gettime SYS_clock_nanosleep SYS_close SYS_connect
    SYS_exit SYS_exit_group SYS_fchmod SYS_fcntl SYS_fstat SYS_ftruncate SYS_futex SYS_geteuid
    SYS_getpeername SYS_getpid SYS_getrandom SYS_getrusage SYS_getsockname SYS_getsockopt SYS_gettid
    SYS_ioctl SYS_listen SYS_lseek SYS_madvise SYS_mmap SYS_mprotect SYS_mremap SYS_munmap
    SYS_newfstatat SYS_openat SYS_poll SYS_prctl SYS_read SYS_readlink SYS_recvfrom SYS_renameat
    SYS_rt_sigaction SYS_rt_sigprocmask SYS_rt_sigreturn SYS_sched_getaffinity SYS_sched_yield
    SYS_sendto SYS_setsockopt SYS_shutdown SYS_sigaltstack SYS_socket SYS_statx SYS_tgkill
    SYS_unlink SYS_utimensat SYS_write SYS_getdents64 SYS_process_vm_readv SYS_timer_create
    SYS_timer_delete SYS_timer_settime SYS_uname
};

/// Has every thread die on any system call but these, then works for long enough that each of our
/// threads has had its turn.
pub fn step(allowed: &str) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

    let rule = |code: u32, k: u32, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    // The number of the call is the first word that a filter is given.
    let mut rules = vec![rule(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for call in allowed.split(',') {
        let known = NUMBERS.iter().find(|(name, _)| name[4..] == *call);
        let &(_, number) = known.unwrap_or_else(|| panic!("the number of {call:?} is not known"));
        rules.push(rule(BPF_JMP | BPF_JEQ | BPF_K, number as u32, 1));
        rules.push(rule(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0));
    }
    rules.push(rule(BPF_RET | BPF_K, libc::SECCOMP_RET_KILL_PROCESS, 0));
    let filter = libc::sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
    // SAFETY: the pointers are to locals that outlive the calls.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        let (mode, all_threads) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, all_threads, &filter), 0);
    }

    let began = Instant::now();
    while began.elapsed() < Duration::from_millis(1300) {
        tracing::info_span!("request").in_scope(|| std::thread::sleep(Duration::from_millis(3)));
    }
}

/// The calls in the row of the manual's table that starts with these words.
fn listed(row: &str) -> Vec<&'static str> {
    let table = include_str!("../../docs/host.md").split_once("## System calls").unwrap().1;
    let line = table.lines().find(|line| line.starts_with(&format!("| {row}")));
    let calls = line.unwrap_or_else(|| panic!("there is no row {row:?}")).split('|').nth(2).unwrap();
    calls.split('`').skip(1).step_by(2).collect()
}

/// It has the settings that make the fewest calls, and runs the `later` steps in its sandbox.
fn sandboxed(rows: &[&str], later: &str) -> Program {
    let rows = ["Always", "Memory"].iter().chain(rows);
    let allowed = Vec::from_iter(rows.flat_map(|row| listed(row))).join(",");
    // Many routes make the heap grow, and the reset makes it shrink.
    let steps = format!("init sandbox:{OWN},{allowed} routes:3000 snapshot reset work:2 {later}");
    program(&steps).set("THREAD_TIMES", "off").set("STACKS", "off").set("ATTACH", "off").set("GROUP_BY", "route")
}

/// That of `work`, in the final table.
fn last_count(ended: &Ended) -> Option<u64> {
    counts(&ended.stderr.replace("{route=/a}", ""), "work").pop()
}

/// Gives the program with that row allowed, once it is seen to die without.
#[track_caller]
fn needing(row: &str, later: &str, settings: impl Fn(Program) -> Program) -> Program {
    let without = settings(sandboxed(&[], later)).start().end();
    assert_eq!(without.signal(), Some(libc::SIGSYS), "{without:#?}");
    settings(sandboxed(&[row], later))
}

fn the_least_settings_need_only_the_first_rows() {
    program(&format!("init sandbox:{OWN} work:2")).switch("off").run();
    assert_eq!(last_count(&sandboxed(&[], "").set("INTERVAL", "300ms").run()), Some(2));
}

fn standby_needs_no_more() {
    sandboxed(&[], "").switch("standby").run();
    sandboxed(&["`CPU_TIME"], "").switch("standby").set("THREAD_TIMES", "on").run();
}

fn thread_times_need_their_row() {
    let ended = needing("`THREAD_TIMES", "", |it| it.set("THREAD_TIMES", "on")).run();
    assert_eq!(last_count(&ended), Some(2));
}

#[cfg(feature = "stacks")]
fn stacks_need_their_rows() {
    let rows = ["`THREAD_TIMES", "`STACKS", "Also with `STACKS"];
    for (needed, stacks) in [(2, "blocked"), (3, "on")] {
        let end = |rows| {
            let program = sandboxed(rows, "host:hold_the_thread");
            program.set("THREAD_TIMES", "on").set("STACKS", stacks).start().end()
        };
        assert_eq!(end(&rows[..needed - 1]).signal(), Some(libc::SIGSYS));
        assert_eq!(last_count(&end(&rows[..needed])), Some(2));
    }
}

fn cpu_time_and_a_budget_need_their_row() {
    needing("`CPU_TIME", "", |it| it.set("CPU_TIME", "on")).set("BUDGET", "50%").run();
}

fn files_need_their_row() {
    let files = |it: Program| it.set("OUTPUT", "run.json,run.hlog,run.trace").set("INTERVAL", "300ms");
    assert_eq!(completed(&needing("A file", "", files).run().snapshot("run.json"), "work"), 2);
}

fn a_signal_needs_its_row() {
    let ended = needing("A signal", "raise:15 park", |it| it).start().end();
    assert_eq!((ended.signal(), last_count(&ended)), (Some(libc::SIGTERM), Some(2)), "{ended:#?}");
}

#[cfg(feature = "cli")]
fn the_local_socket_needs_its_row() {
    use crate::tool::{TOOL, snapshot, tool, try_tool};

    let start = |rows| sandboxed(rows, "say:ready wait").set("ATTACH", "on").start();
    let without = start(&[]);
    _ = try_tool(std::process::Command::new(TOOL).args(["report", "--pid", &without.pid().to_string()]));
    assert_eq!(without.end().signal(), Some(libc::SIGSYS));

    let running = start(&["`ATTACH"]).expect("ready");
    let pid = running.pid();
    assert_eq!(completed(&snapshot(&format!("--pid {pid} --last 1m")), "work"), 2);
    tool(&format!("set --pid {pid} --filter debug --fields route --for 1ms"));
    tool(&format!("trace --pid {pid} --for 10ms"));
    assert!(running.resume().end().status.success());
}

#[cfg(feature = "http")]
fn the_port_needs_that_row_too() {
    let server = crate::served_over_http::Server::start(sandboxed(&["`ATTACH"], "say:ready wait"));
    assert!(server.get("/metrics").contains("work") && server.get("/").contains("work"));
    assert!(server.0.resume().end().status.success());
}

#[cfg(feature = "otlp")]
fn otlp_needs_its_row() {
    use std::io::{BufRead, Read, Write};

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let answer = |client: std::net::TcpStream| -> Option<()> {
        let mut request = std::io::BufReader::new(&client);
        let head = request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last()?;
        request.read_exact(&mut vec![0; length]).ok()?;
        (&client).write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").ok()
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|client| _ = answer(client)));
    let sending = |it: Program| {
        let it = it.set("OUTPUT", "otlp").set("SPANS", "slow:1ms").set("GROUP_BY", "");
        it.env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
    };
    assert_eq!(needing("OTLP", "flush", sending).run().stdout, "ok\n");
}
