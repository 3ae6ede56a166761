//! Where no stack can be had, the finding says why.

use tracing_latency::Stacks;

use crate::culprits::{back_off, rank_products};
use crate::does_no_harm::handler_of;
use crate::service::{Service, counts, with_stacks};

crate::tests! {
    a_process_that_is_not_dumpable_is_told_so_of_a_blocked_thread,
    a_process_that_is_not_dumpable_still_has_its_computing_named,
    switched_off_it_takes_no_sample,
}

fn stop_being_dumpable() {
    // SAFETY: neither takes a pointer. Root could read its files in `/proc` all the same.
    unsafe {
        assert!(libc::geteuid() != 0 || libc::setuid(65534) == 0);
        assert_eq!(libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0), 0);
    }
}

fn a_process_that_is_not_dumpable_is_told_so_of_a_blocked_thread() {
    stop_being_dumpable();
    let service = Service::start(with_stacks(Stacks::On), async || back_off());
    assert!(service.until_told(&["blocked"], &["not dumpable"]).stack().is_empty());
}

fn a_process_that_is_not_dumpable_still_has_its_computing_named() {
    stop_being_dumpable();
    let service = Service::start(with_stacks(Stacks::On), async || rank_products());
    service.until_told(&["cpu"], &["rank_products"]);
}

fn switched_off_it_takes_no_sample() {
    let service =
        Service::start(with_stacks(Stacks::On).thread_times(false), async || rank_products());
    service.until_told(&["child", "executor"], &["handler"]);
    assert_eq!(counts(&service.recorder.snapshot()), [0, 0]);
    assert_eq!(handler_of(libc::SIGURG), libc::SIG_DFL);
}
