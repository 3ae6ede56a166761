//! What a pair of events is a sample of, and where its result goes.

use super::HeldWork;
use super::driver::Fault;
use super::pool::Miss;
use crate::Loss;
use crate::instrument::Engine;
use crate::record::{Kind, NodeId};

/// It names a series and never a span, whose id may have been reused when the result comes.
#[derive(Debug)]
pub(crate) struct Sample {
    pub(crate) node: NodeId,
    pub(crate) work: Option<HeldWork>,
}

impl Sample {
    pub(super) fn deliver(self, engine: &Engine, device: u32, elapsed_ms: Result<f32, Miss>) {
        let store = &engine.store;
        let ns = elapsed_ms.and_then(|ms| {
            if !ms.is_finite() {
                return Err(Fault::NotATime.into());
            }
            if ms < 0.0 {
                store.lose(Loss::ClockFault);
            }
            // The cast takes a negative time as 0.
            Ok((f64::from(ms) * 1e6).round() as u64)
        });
        match ns {
            Ok(ns) => {
                if let Some(node) = store.node(self.node) {
                    node.record(store, Kind::Gpu(device), ns);
                }
                if let Some(work) = self.work {
                    work.timed(store, device, ns);
                }
            }
            Err(miss) => miss.count(engine),
        }
    }
}

impl Miss {
    pub(super) fn count(self, engine: &Engine) {
        engine.store.lose(match self {
            Self::Dropped => Loss::GpuDropped,
            Self::Driver(Fault::CAPTURING) => Loss::GpuSkipped,
            Self::Driver(fault) => {
                engine.gpus.blame(fault);
                Loss::GpuFailed
            }
        });
    }
}
