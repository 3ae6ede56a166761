mod kernels;
mod rounds;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use crate::tool::show;
use crate::{Format, Roof};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};

use self::kernels::{Block, Vectors};
use crate::tool::bad_input::BadInput;
use crate::tool::output::{self, Output};

/// Several times the last-level cache of a machine with this many threads.
const MEMORY_PER_THREAD: u64 = 16 << 20;
const LEAST_MEMORY: u64 = 512 << 20;
const MOST_THREADS: usize = 4096;

/// Measure this machine's FLOP/s and memory bandwidth, for TRACING_LATENCY_PEAK
///
/// Run it while the machine is otherwise idle. FLOP/s are for f32; f64 reaches half.
#[derive(clap::Args)]
pub struct Peak {
    /// The file to save; - is standard output
    #[arg(short, long, value_name = "OUT", default_value = "peak.json")]
    output: PathBuf,

    /// About how long to measure for, in all
    #[arg(long, default_value = "4s", value_parser = parse_time)]
    time: Duration,

    /// How many threads stand for all cores [default: as many as this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_THREADS as i64))]
    threads: Option<u16>,

    /// How much memory to stream through, far more than the caches hold [default: 512MiB, or 16MiB
    /// a thread if that is more]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(&text.trim().to_lowercase()).ok();
    time.filter(|time| (Duration::from_millis(10)..=Duration::from_secs(3600)).contains(time))
        .ok_or("use a time from 10ms to 1h, such as 4s")
}

impl Peak {
    pub fn run(self) -> Result<ExitCode, BadInput> {
        let output = Output::new(&self.output, Some(Format::Json), &[Format::Json])?;
        let available = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = self.threads.map_or(available, usize::from);
        let mut memory = self.allocate(threads)?;
        let vectors = Vectors::widest();
        if vectors.is_portable() && cfg!(debug_assertions) {
            output::say("warning: on this CPU, only a release build gives true peaks");
        }

        let progress = ProgressBar::new(u64::from(4 * rounds::ROUNDS));
        let style = ProgressStyle::with_template("{msg:22} {bar:40} {percent:>3}%");
        progress.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let all = show::counted(threads as u64, "thread");
        let mut measure = |threads, title: &str| {
            progress.set_message(format!("FLOP/s, {title}"));
            let flops = rounds::flops(vectors, threads, self.time / 4, &progress);
            progress.set_message(format!("bandwidth, {title}"));
            let share = memory.len() / threads;
            let shares = memory.chunks_exact_mut(share).take(threads);
            (flops, rounds::bandwidth(vectors, shares.collect(), self.time / 4, &progress))
        };
        let (one, together) = (measure(1, "one core"), measure(threads, &all));
        progress.finish_and_clear();
        // One busy core among idle ones is also a way to use all cores.
        let together = (together.0.max(one.0), together.1.max(one.1));

        let [one_core, all_cores] = [one, together].map(|(flops, bytes)| Roof::new(flops, bytes));
        let peak = crate::Peak::cpu(one_core, all_cores, threads);
        output.write(|_, out| {
            serde_json::to_writer_pretty(&mut *out, &peak)?;
            writeln!(out)
        })?;
        if !output.is_stdout() {
            let all = format!("all cores ({all})");
            self.summarise(vectors, [("one core", one), (&all, together)])?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn allocate(&self, threads: usize) -> Result<Vec<Block>, BadInput> {
        let usual = LEAST_MEMORY.max(MEMORY_PER_THREAD * threads as u64);
        let bytes = self.memory.unwrap_or(ByteSize(usual));
        let blocks = usize::try_from(bytes.0).unwrap_or(usize::MAX) / size_of::<Block>();
        if bytes.0 < (threads as u64) << 20 {
            return Err(BadInput(format!("--memory {bytes} is less than 1 MiB for each thread")));
        }
        if !crate::headroom::can_allocate(bytes.0) {
            return Err(BadInput(format!("cannot allocate {bytes}; ask for less with --memory")));
        }
        // Written to, since pages that were only ever read all map to one page of zeros.
        Ok(vec![Block::ONES; blocks])
    }

    fn summarise(&self, vectors: Vectors, rows: [(&str, (f64, f64)); 2]) -> Result<(), BadInput> {
        let file = std::path::absolute(&self.output).unwrap_or_else(|_| self.output.clone());
        Output::stdout(Format::Text).write(|_, out| {
            writeln!(out, "{:26}{:>16}{:>14}", format!("peak with {vectors}"), "f32", "memory")?;
            for (title, (flops, bytes)) in rows {
                writeln!(out, "{title:26}{:8.1} GFLOP/s{:9.1} GB/s", flops / 1e9, bytes / 1e9)?;
            }
            let file = show::plain(&file.to_string_lossy());
            writeln!(out, "saved; to use it, set TRACING_LATENCY_PEAK={file}")
        })
    }
}
