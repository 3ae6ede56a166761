//! Metal's rules, on whatever driver there is. That shows what we ask of wgpu, and not what Metal does.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use super::pool::METAL;
use super::*;
use crate::Loss;
use crate::sync::lock_std;

/// The count of sets is the whole process's.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

struct Rig {
    device: wgpu::Device,
    queue: wgpu::Queue,
    recorder: Recorder,
}

impl Rig {
    fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let adapter =
            runtime.block_on(wgpu::Instance::default().request_adapter(&Default::default()));
        let wanted = wgpu::DeviceDescriptor {
            required_features: wgpu::Features::TIMESTAMP_QUERY,
            ..Default::default()
        };
        let (device, queue) = runtime.block_on(adapter.unwrap().request_device(&wanted)).unwrap();
        Self { device, queue, recorder: Recorder::builder().build().unwrap() }
    }

    fn timer(&self) -> Timer {
        Timer {
            recorder: self.recorder.clone(),
            number: 0,
            pool: pool_of(&self.device, &self.queue, &METAL),
        }
    }

    fn passes(&self, timer: &Timer, passes: usize) -> wgpu::CommandBuffer {
        let mut encoder = timer.wrap(self.device.create_command_encoder(&Default::default()));
        let pass = wgpu::ComputePassDescriptor { label: Some("blur"), timestamp_writes: None };
        (0..passes).for_each(|_| drop(encoder.begin_compute_pass(&pass)));
        encoder.finish()
    }

    fn run(&self, commands: impl IntoIterator<Item = wgpu::CommandBuffer>) {
        self.queue.submit(commands);
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    }

    /// Recorded, pending and dropped.
    fn samples(&self) -> [u64; 3] {
        let snapshot = self.recorder.snapshot();
        assert_eq!(snapshot.gpu_problem(), None);
        let recorded = snapshot.get("blur").unwrap().gpu().map(|(_, it)| it.count()).sum();
        [recorded, snapshot.gpu_pending(), snapshot.losses().get(Loss::GpuDropped)]
    }
}

#[test]
#[ignore = "needs a driver"]
fn only_an_encoder_that_is_finished_after_their_completion_resolves_queries() {
    let (_alone, rig) = (lock_std(&ONE_AT_A_TIME), Rig::new());
    let timer = rig.timer();
    let (passes, too_early) = (rig.passes(&timer, 40), rig.passes(&timer, 0));
    rig.run([passes]);
    rig.run([too_early]);
    assert_eq!(rig.samples(), [0, 40, 0]);

    // One that is never submitted leaves them to the next.
    drop(rig.passes(&timer, 0));
    rig.run([rig.passes(&timer, 1)]);
    assert_eq!(rig.samples(), [40, 1, 0]);
    drop(timer);
    assert_eq!(rig.samples(), [40, 0, 1]);
}

#[test]
#[ignore = "needs a driver"]
fn the_timers_of_a_device_share_one_set() {
    let (_alone, rig) = (lock_std(&ONE_AT_A_TIME), Rig::new());
    let timers = [(); 40].map(|()| rig.timer());
    for _ in 0..10 {
        rig.run(Vec::from_iter(timers.iter().map(|timer| rig.passes(timer, 3))));
    }
    rig.run([rig.passes(&timers[0], 0)]);
    assert_eq!((rig.samples(), METAL.sets.load(Relaxed)), ([1200, 0, 0], 1));
}

#[test]
#[ignore = "needs a driver"]
fn the_process_takes_eight_sets_at_most_and_gives_them_back() {
    let _alone = lock_std(&ONE_AT_A_TIME);
    let rigs = [(); 5].map(|()| Rig::new());
    let held = rigs.each_ref().map(|rig| rig.passes(&rig.timer(), 4100));
    assert_eq!(METAL.sets.load(Relaxed), 8);
    assert_eq!([rigs[3].samples(), rigs[4].samples()], [[0, 4096, 4], [0, 0, 4100]]);
    drop(held);
    assert_eq!(METAL.sets.load(Relaxed), 0);
}
