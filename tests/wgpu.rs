//! wgpu's passes on a real driver, which may be Mesa's software one.
//!
//! `cargo test --features wgpu-backends --test wgpu -- --ignored`

#[path = "../examples/wgpu/device.rs"]
mod device;

use std::time::{Duration, Instant};

use tracing_latency::wgpu31::{Encoder, Timer, wgpu};
use tracing_latency::{Format, Loss, Recorder, scope};

use self::device::Gpu;

struct Rig {
    gpu: Gpu,
    recorder: Recorder,
    timer: Timer,
}

impl Rig {
    fn new(features: wgpu::Features) -> Self {
        let (gpu, recorder) = (Gpu::open(features).unwrap(), Recorder::builder().build().unwrap());
        Self { timer: Timer::with_recorder(&recorder, 3, &gpu.device, &gpu.queue), gpu, recorder }
    }

    fn encoder(&self) -> Encoder {
        self.timer.wrap(self.gpu.device.create_command_encoder(&Default::default()))
    }

    fn passes(&self, label: Option<&str>, passes: usize, count: u32) -> wgpu::CommandBuffer {
        let (mut encoder, (_, numbers)) = (self.encoder(), self.gpu.numbers(count));
        let pass = wgpu::ComputePassDescriptor { label, timestamp_writes: None };
        (0..passes)
            .for_each(|_| self.gpu.scramble(encoder.begin_compute_pass(&pass), &numbers, count));
        encoder.finish()
    }

    fn run(&self, commands: wgpu::CommandBuffer) {
        self.gpu.queue.submit([commands]);
        self.gpu.wait();
        if cfg!(target_vendor = "apple") {
            self.gpu.queue.submit([self.encoder().finish()]);
            self.gpu.wait();
        }
    }

    /// The count and the sum.
    fn on_device(&self, name: &str) -> (u64, Duration) {
        let span = self.recorder.snapshot().get(name).unwrap();
        span.gpu()
            .find(|(device, _)| *device == 3)
            .map(|(_, it)| (it.count(), it.sum()))
            .unwrap_or_default()
    }

    fn losses(&self) -> Vec<(Loss, u64)> {
        self.recorder.snapshot().losses().iter().collect()
    }
}

#[test]
#[ignore = "needs a driver"]
fn each_device_time_lies_within_the_hosts_times_round_it() {
    let rig = Rig::new(wgpu::Features::TIMESTAMP_QUERY);
    let mut fullest = 0.0f64;
    for (at, count) in [64, 4096, 65_536, 1 << 20].repeat(4).into_iter().enumerate() {
        let (name, start) = (format!("pass {at}"), Instant::now());
        rig.run(rig.passes(Some(&name), 1, count));
        let (host, (samples, device)) = (start.elapsed(), rig.on_device(&name));
        println!("{count} numbers: {device:?} on the device, {host:?} on the host");
        assert!(samples == 1 && !device.is_zero() && device <= host);
        fullest = fullest.max(device.div_duration_f64(host));
    }
    // Against a wrong unit, which would pass the bound above.
    assert!(fullest > 0.05);
    assert_eq!(rig.losses(), []);
}

#[test]
#[ignore = "needs a driver"]
fn passes_are_pending_until_they_have_run_and_sets_are_used_again() {
    let rig = Rig::new(wgpu::Features::TIMESTAMP_QUERY);
    let commands = {
        scope!(rig.recorder, "frame");
        [rig.passes(Some("blur"), 150, 64), rig.passes(None, 1, 64)]
    };
    assert_eq!((rig.recorder.snapshot().gpu_pending(), rig.on_device("blur").0), (151, 0));
    commands.into_iter().for_each(|it| rig.run(it));
    (0..300).for_each(|_| rig.run(rig.passes(Some("blur"), 1, 64)));
    assert_eq!(
        [rig.on_device("blur").0, rig.on_device("frame").0, rig.recorder.snapshot().gpu_pending()],
        [450, 1, 0]
    );
    assert_eq!(rig.losses(), []);
}

#[test]
#[ignore = "needs a driver"]
fn a_span_with_work_gets_the_sum_of_its_passes_and_they_keep_their_rows() {
    let rig = Rig::new(wgpu::Features::TIMESTAMP_QUERY);
    tracing::dispatcher::with_default(&rig.recorder.dispatch(), || {
        tracing::info_span!("frame", work.elements = 192)
            .in_scope(|| rig.run(rig.passes(Some("blur"), 3, 64)));
    });
    let [(frames, whole), (passes, sum)] = ["frame", "blur"].map(|name| rig.on_device(name));
    assert_eq!((frames, passes, whole), (1, 3, sum));
}

#[test]
#[ignore = "needs a driver"]
fn a_span_gets_one_sum_however_many_passes_an_encoder_has() {
    let rig = Rig::new(wgpu::Features::TIMESTAMP_QUERY);
    tracing::dispatcher::with_default(&rig.recorder.dispatch(), || {
        tracing::info_span!("frame", work.elements = 150 * 64)
            .in_scope(|| rig.run(rig.passes(Some("blur"), 150, 64)));
    });
    let [(frames, whole), (passes, sum)] = ["frame", "blur"].map(|name| rig.on_device(name));
    assert_eq!((frames, passes, whole), (1, 150, sum));
}

#[test]
#[ignore = "needs a driver"]
fn a_sum_that_lacks_a_pass_is_not_recorded() {
    let rig = Rig::new(wgpu::Features::TIMESTAMP_QUERY);
    let own = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 1 };
    let writes = wgpu::ComputePassTimestampWrites {
        query_set: &rig.gpu.device.create_query_set(&own),
        beginning_of_pass_write_index: Some(0),
        end_of_pass_write_index: None,
    };
    let mut encoder = rig.encoder();
    {
        scope!(rig.recorder, "frame");
        for timestamp_writes in [None, Some(writes), None] {
            encoder
                .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        }
    }
    rig.run(encoder.finish());
    assert_eq!((rig.on_device("frame").0, rig.losses()), (0, vec![(Loss::GpuFailed, 1)]));
}

#[test]
#[ignore = "needs a driver"]
fn a_pass_that_never_ran_does_not_get_the_time_of_an_earlier_one() {
    let rig = Rig::new(wgpu::Features::TIMESTAMP_QUERY);
    rig.run(rig.passes(Some("earlier"), 1, 64));

    // A buffer that is destroyed before the submission has the whole of it refused.
    let (mut encoder, (buffer, numbers)) = (rig.encoder(), rig.gpu.numbers(64));
    let pass = wgpu::ComputePassDescriptor { label: Some("refused"), timestamp_writes: None };
    rig.gpu.scramble(encoder.begin_compute_pass(&pass), &numbers, 64);
    let commands = encoder.finish();
    buffer.destroy();
    let errors = rig.gpu.device.push_error_scope(wgpu::ErrorFilter::Validation);
    rig.gpu.queue.submit([commands]);
    drop(errors.pop());
    rig.run(rig.encoder().finish());
    rig.run(rig.passes(Some("later"), 1, 64));

    assert_eq!(["earlier", "refused", "later"].map(|name| rig.on_device(name).0), [1, 0, 1]);
    assert_eq!(rig.losses(), [(Loss::GpuFailed, 1)]);
}

#[test]
#[ignore = "needs a driver"]
fn a_render_pass_is_timed() {
    let rig = Rig::new(wgpu::Features::TIMESTAMP_QUERY);
    let texture = rig.gpu.device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: 512, height: 512, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::Rgba8Unorm,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT,
        view_formats: &[],
        texture_binding_view_dimension: None,
    });
    let (view, mut encoder) = (&texture.create_view(&Default::default()), rig.encoder());
    let target = wgpu::RenderPassColorAttachment {
        view,
        depth_slice: None,
        resolve_target: None,
        ops: Default::default(),
    };
    encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
        label: Some("clear"),
        color_attachments: &[Some(target)],
        ..Default::default()
    });
    rig.run(encoder.finish());
    assert_eq!((rig.on_device("clear").0, rig.losses()), (1, vec![]));
}

#[test]
#[ignore = "needs a driver"]
fn passes_that_are_never_submitted_or_find_no_set_are_counted() {
    let rig = Rig::new(wgpu::Features::TIMESTAMP_QUERY);
    let held = Vec::from_iter((0..300).map(|_| rig.passes(Some("blur"), 1, 64)));
    let pending = rig.recorder.snapshot().gpu_pending();
    assert!(pending <= 256 && rig.losses() == [(Loss::GpuDropped, 300 - pending)]);
    drop(held);
    rig.run(rig.passes(Some("blur"), 1, 64));
    assert_eq!((rig.on_device("blur").0, rig.losses()), (1, vec![(Loss::GpuDropped, 300)]));
}

#[test]
#[ignore = "needs a driver"]
fn a_device_without_timestamps_still_runs_and_is_mentioned_once() {
    let rig = Rig::new(wgpu::Features::empty());
    rig.run(rig.passes(Some("blur"), 5, 64));
    let mut text = Vec::new();
    rig.recorder.snapshot().write(Format::Text, &mut text).unwrap();
    assert_eq!(String::from_utf8(text).unwrap().matches("TIMESTAMP_QUERY").count(), 1);
    assert_eq!(rig.losses(), [(Loss::GpuFailed, 5)]);
}
