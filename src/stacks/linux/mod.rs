//! The sampler for x86-64 Linux.

mod allowance;
mod lookout;
mod memory;
mod modules;
mod pool;
mod proc;
mod progress;
mod sampler;
mod system_calls;
mod thread;
mod timer;
mod unwind;
mod unwind_table;

pub(crate) use self::lookout::Lookout;
pub(crate) use self::progress::Progress;
pub(crate) use self::thread::SamplerHandle;
