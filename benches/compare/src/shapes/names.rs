//! A thousand call sites, each with a name of its own, which are called in turn.

use std::hint::black_box;

use fastrace::local::LocalSpan;

/// Expands to an array of ten, one for each further digit of the name.
macro_rules! ten {
    ($each:ident $site:ident $($digit:literal)*) => {
        [
            $each!($site $($digit)* 0), $each!($site $($digit)* 1), $each!($site $($digit)* 2),
            $each!($site $($digit)* 3), $each!($site $($digit)* 4), $each!($site $($digit)* 5),
            $each!($site $($digit)* 6), $each!($site $($digit)* 7), $each!($site $($digit)* 8),
            $each!($site $($digit)* 9),
        ]
    };
}
macro_rules! hundred {
    ($site:ident $($digit:literal)*) => { ten!(tens $site $($digit)*) };
}
macro_rules! tens {
    ($site:ident $($digit:literal)*) => { ten!(named $site $($digit)*) };
}
macro_rules! named {
    ($site:ident $($digit:literal)*) => { $site!(concat!("name", $($digit),*)) };
}

macro_rules! tracing_site {
    ($name:expr) => {
        || tracing::info_span!($name)
    };
}
macro_rules! hotpath_site {
    ($name:expr) => {
        || hotpath::measure_block!($name, black_box(()))
    };
}
macro_rules! fastrace_site {
    ($name:expr) => {
        || LocalSpan::enter_with_local_parent($name)
    };
}

type Thousand<T> = [[[T; 10]; 10]; 10];

static TRACING: Thousand<fn() -> tracing::Span> = ten!(hundred tracing_site);
static HOTPATH: Thousand<fn()> = ten!(hundred hotpath_site);
static FASTRACE: Thousand<fn() -> LocalSpan> = ten!(hundred fastrace_site);

fn flat<T>(sites: &Thousand<T>) -> &[T] {
    black_box(sites).as_flattened().as_flattened()
}

pub fn with_tracing(calls: u64) {
    let sites = flat(&TRACING).iter().cycle().take(calls as usize);
    sites.for_each(|site| site().in_scope(|| black_box(())));
}

/// Ten call paths: a span with this one of the names, and its children with the next nine.
pub fn root_with_children(root: usize, mut in_child: impl FnMut(u64)) {
    let sites = flat(&TRACING);
    let _root = sites[root]().entered();
    for child in 1..10 {
        sites[(root + child) % sites.len()]().in_scope(|| in_child(child as u64));
    }
}

pub fn with_hotpath(calls: u64) {
    flat(&HOTPATH).iter().cycle().take(calls as usize).for_each(|site| site());
}

pub fn once_each_with_fastrace() {
    for site in flat(&FASTRACE) {
        let _span = site();
        black_box(());
    }
}
