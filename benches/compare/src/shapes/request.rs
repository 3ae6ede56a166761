//! A request that calls eight functions, each of which computes for about a microsecond.

use fastrace::prelude::{Span, SpanContext};

use super::functions::compute;

/// Calls eight functions in turn, each of which has the given attribute. Their lengths differ, so
/// that the figure does not depend on which side of some threshold a single length falls.
macro_rules! children {
    (#[$timed:meta]) => {
        children!(
            #[$timed]
            parse 700, route 1200, authorize 900, validate 1400,
            load 800, render 1300, compress 1000, send 1100
        )
    };
    (#[$timed:meta] $($name:ident $steps:literal),*) => {
        $(
            #[inline(never)]
            #[$timed]
            fn $name() {
                compute($steps);
            }
            $name();
        )*
    };
}

#[inline(never)]
#[tracing::instrument(skip_all)]
pub fn with_tracing() {
    children!(#[tracing::instrument(skip_all)]);
}

#[inline(never)]
pub fn with_fastrace() {
    let root = Span::root("request", SpanContext::random());
    let _parent = root.set_local_parent();
    children!(#[fastrace::trace]);
}

#[inline(never)]
#[hotpath::measure]
pub fn with_hotpath() {
    children!(#[hotpath::measure]);
}
