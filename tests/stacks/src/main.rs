//! Samples real threads. `.ci/stacks` builds this in several ways, and runs each.
//!
//! Each test runs in a process of its own, since signals and their handlers belong to a whole process.
//! Sampling needs the real clock. So no test measures a time: each goes on until it has seen what it waits for.

mod culprits;
mod does_no_harm;
mod libraries;
mod names_the_function;
mod says_what_is_missing;
mod service;

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};

type Test = (&'static str, fn());

/// Lists a file's tests. One that is left out is dead code, which the lints catch.
macro_rules! tests {
    ($($(#[$only:meta])? $test:ident),+ $(,)?) => {
        pub const TESTS: &[$crate::Test] = &[$($(#[$only])? (stringify!($test), $test)),+];
    };
}
use tests;

fn main() -> ExitCode {
    const CHILD: &str = "STACKS_TEST";
    let files = [names_the_function::TESTS, says_what_is_missing::TESTS, does_no_harm::TESTS];
    let mut all = files.into_iter().flatten();
    if let Ok(wanted) = std::env::var(CHILD) {
        // SAFETY: it takes no pointer. The signal ends a test that hangs.
        unsafe { libc::alarm(600) };
        all.find(|(name, _)| *name == wanted).unwrap().1();
        std::process::exit(0);
    }
    let trial = |&(name, _): &Test| {
        Trial::test(name, move || {
            let ended = Command::new(std::env::current_exe()?).env(CHILD, name).output()?;
            let said = String::from_utf8_lossy(&ended.stderr);
            std::env::var_os("SHOW").inspect(|_| eprint!("{said}"));
            ended.status.success().then_some(()).ok_or(format!("{}\n{said}", ended.status).into())
        })
    };
    // Side by side, they would keep each other from a CPU, and `why` would rightly say that.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, all.map(trial).collect()).exit_code()
}
