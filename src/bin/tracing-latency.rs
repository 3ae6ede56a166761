//! The command-line tool.

#[global_allocator]
static ALLOCATOR: tracing_latency::__Allocator = tracing_latency::__Allocator;

fn main() -> std::process::ExitCode {
    tracing_latency::__main()
}
