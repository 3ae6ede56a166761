//! Asks whether memory can be had, where running out would abort the process.

use std::cell::Cell;

thread_local!(static IS_ASKING: Cell<bool> = const { Cell::new(false) });

/// It touches no page.
pub(crate) fn can_allocate(bytes: u64) -> bool {
    let mut trial = Vec::<u8>::new();
    IS_ASKING.set(true);
    let fits = usize::try_from(bytes).is_ok_and(|bytes| trial.try_reserve_exact(bytes).is_ok());
    // The compiler may otherwise leave the allocation out.
    std::hint::black_box(&mut trial);
    IS_ASKING.set(false);
    fits
}

/// Whether this thread is in [`can_allocate`], and so is ready for a refusal.
#[cfg(feature = "cli")]
pub(crate) fn is_asking() -> bool {
    IS_ASKING.get()
}
