//! Numbers the backends that work is declared for.

use std::sync::OnceLock;

use crate::Loss;
use crate::record::losses::LossCounts;
use crate::snapshot::{CPU, GPU};
use crate::text::cut;

/// The most backend names, besides `cpu` and `gpu`.
const MAX_BACKENDS: usize = 30;
const OTHER_BACKENDS: &str = "(other backends)";

/// A backend's number in its store. Never 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct BackendId(pub(super) u8);

impl BackendId {
    pub(super) const CPU: Self = Self(1);
    pub(super) const GPU: Self = Self(2);
    const OTHER: Self = Self(3);
    const FIRST_NAMED: u8 = 4;

    fn named(position: usize) -> Self {
        Self(Self::FIRST_NAMED + position as u8)
    }
}

/// Filled from the front and never changed, so that finding a name takes no lock.
#[derive(Debug, Default)]
pub(crate) struct Backends([OnceLock<String>; MAX_BACKENDS]);

impl Backends {
    #[inline]
    pub(crate) fn id(&self, name: &str, losses: &LossCounts) -> Option<BackendId> {
        // A name that is written as it is kept is quicker to find than one in any letter case.
        let exactly = || self.0.iter().map_while(OnceLock::get).position(|known| known == name);
        match name {
            CPU => Some(BackendId::CPU),
            GPU => Some(BackendId::GPU),
            _ => exactly().map(BackendId::named).or_else(|| self.add(name.trim_ascii(), losses)),
        }
    }

    fn add(&self, whole: &str, losses: &LossCounts) -> Option<BackendId> {
        let name = Some(cut(whole)).filter(|name| !name.is_empty())?;
        losses.add(Loss::TextCut, (name.len() < whole.len()).into());
        let built_in = [(CPU, BackendId::CPU), (GPU, BackendId::GPU)];
        if let Some(&(_, id)) = built_in.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
        {
            return Some(id);
        }
        let is_its_place = |place: &OnceLock<String>| {
            if place.get().is_none() {
                // Allocated before the place is claimed, so that no thread waits for an allocator.
                let _ = place.set(name.to_ascii_lowercase());
            }
            place.get().is_some_and(|known| known.eq_ignore_ascii_case(name))
        };
        let found = self.0.iter().position(is_its_place);
        losses.add(Loss::BackendOverflow, found.is_none().into());
        Some(found.map_or(BackendId::OTHER, BackendId::named))
    }

    pub(super) fn name(&self, id: BackendId) -> &str {
        let named = id.0.checked_sub(BackendId::FIRST_NAMED);
        match (id, named.and_then(|at| self.0.get(usize::from(at))?.get())) {
            (BackendId::CPU, _) => CPU,
            (BackendId::GPU, _) => GPU,
            (_, name) => name.map_or(OTHER_BACKENDS, |name| name),
        }
    }
}
