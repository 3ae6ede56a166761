//! Samples the stacks of the threads that hold calls up.
//!
//! The housekeeper finds those threads (`lookout`), which takes only a few loads. A thread of its own
//! samples them (`sampler`), since reading `/proc` and symbols may take long. The samples go to the
//! recorder's journal, where each kept call finds its own.

#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
mod linux;

#[cfg(not(all(feature = "stacks", target_os = "linux", target_arch = "x86_64")))]
pub(crate) use self::absent::{Lookout, Progress, SamplerHandle};
#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
pub(crate) use self::linux::{Lookout, Progress, SamplerHandle};

/// How the sampler's thread is started.
pub(crate) type Spawn = fn(&str, Box<dyn FnOnce() + Send>) -> std::io::Result<()>;

/// Without the feature, or on another platform, nothing is sampled.
#[cfg(not(all(feature = "stacks", target_os = "linux", target_arch = "x86_64")))]
mod absent {
    use std::sync::Arc;
    use std::time::Duration;

    use crate::config::Settings;
    use crate::runtimes::Stalled;
    use crate::snapshot::{Lack, StackTable};
    use crate::track::Tracker;

    #[derive(Debug, Default)]
    pub(crate) struct SamplerHandle {}

    impl SamplerHandle {
        pub(crate) fn start(&self, _: &Settings, _: super::Spawn) -> std::io::Result<()> {
            Ok(())
        }
    }

    #[derive(Debug, Default)]
    pub(crate) struct Progress {}

    impl Progress {
        pub(crate) fn table(&self, _: &Settings) -> StackTable {
            let is_possible = cfg!(all(target_os = "linux", target_arch = "x86_64"));
            let lack = Some(if is_possible { Lack::Feature } else { Lack::Platform });
            StackTable { none_of_blocked: lack, none_of_computing: lack, ..StackTable::default() }
        }
    }

    pub(crate) struct Lookout {}

    impl Lookout {
        pub(crate) fn new(_: Arc<SamplerHandle>, _: Arc<Progress>) -> Self {
            Self {}
        }

        pub(crate) fn look(&mut self, _: &Arc<Tracker>, _: &[Stalled]) -> Option<Duration> {
            None
        }
    }
}
