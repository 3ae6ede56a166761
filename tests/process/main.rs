//! What only a whole process shows: settings, outputs, exits, signals, forks and global subscribers.
//!
//! Each test runs this same executable again as a [`program`]. That needs the real `main` and no
//! threads but its own, hence no default harness. The tests read `/proc`, so they run on Linux.

use std::process::ExitCode;

type Test = (&'static str, fn());

/// Lists a file's tests. One that is left out is dead code, which the lints catch.
#[cfg(target_os = "linux")]
macro_rules! tests {
    ($($(#[$only:meta])? $test:ident),+ $(,)?) => {
        pub const TESTS: &[$crate::Test] = &[$($(#[$only])? (stringify!($test), $test)),+];
    };
}

macro_rules! suite {
    (support: $($support:ident),+; tests: $($(#[$only:meta])? $file:ident),+ $(,)?) => {
        $(#[cfg(target_os = "linux")] mod $support;)+
        $(#[cfg(target_os = "linux")] $(#[$only])? mod $file;)+

        fn trials() -> Vec<libtest_mimic::Trial> {
            std::iter::empty().chain([$(
                #[cfg(target_os = "linux")]
                $(#[$only])?
                (stringify!($file), $file::TESTS),
            )+]).flat_map(trials_of).collect()
        }
    };
}

#[cfg(all(feature = "cli", target_os = "linux"))]
mod tool;

suite! {
    support: child, os, program, stack, takeover;
    tests:
        aborting_panics_report,
        answers_take_little_memory,
        bad_settings_warn_once,
        blocked_outputs_keep_the_deadline,
        closed_descriptors_are_left_alone,
        current_span_stays_the_logs,
        descriptors_are_few,
        every_exit_reports,
        filters_are_undisturbed,
        forks_neither_hang_nor_report,
        handlers_may_time_things,
        intervals_add_up,
        local_socket_does_no_harm,
        logs_get_each_line_once,
        neighbours_are_unchanged,
        nothing_is_missing_in_silence,
        off_does_nothing,
        one_global_recorder,
        outputs_reach_their_destination,
        #[cfg(feature = "cli")]
        reached_by_pid,
        #[cfg(feature = "cli")]
        run_gathers_every_process,
        #[cfg(feature = "http")]
        served_over_http,
        settings_are_read_as_typed,
        shared_files_warn_once,
        signals_stay_the_programs,
        #[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
        system_calls_are_listed,
        takes_little_from_the_host,
        temporary_levels_fall_again,
        values_are_for_the_owner,
}

fn trials_of((file, tests): (&str, &[Test])) -> Vec<libtest_mimic::Trial> {
    let trial = |&(name, test): &Test| {
        libtest_mimic::Trial::test(format!("{file}::{name}"), move || {
            test();
            Ok(())
        })
    };
    tests.iter().map(trial).collect()
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Ok(steps) = std::env::var(program::STEPS) {
        return program::run(&steps);
    }
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials()).exit_code()
}
