use crate::stage::{Outcome, Stage, run_of};

fn stage() -> Stage {
    let stage = Stage::new();
    stage.save("a.json", &run_of(&[("handle", 2000, 1000)]));
    stage.save("b.json", &run_of(&[("handle", 2000, 2000)]));
    stage
}

#[test]
fn a_closed_pipe_is_no_error_and_does_not_hide_a_regression() {
    let stage = stage();
    let gate = ["diff", "a.json", "b.json", "--fail-over", "p50=1%"];
    for (args, status) in [(&["report", "a.json"][..], 0), (&gate, 1), (&["--help"], 0)] {
        let (_, closed) = std::io::pipe().unwrap();
        Outcome::of(stage.command(args).stdout(closed)).exits(status);
    }
    let (_, closed) = std::io::pipe().unwrap();
    Outcome::of(stage.command(&["report", "missing.json"]).stderr(closed)).exits(2);
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_half_way_leaves_the_old_file() {
    let stage = stage();
    stage.write("out.json", "old");
    let script = r#"trap '' XFSZ; ulimit -f 4; exec "$0" merge a.json b.json -o out.json"#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_tracing-latency")]).current_dir(stage.path(""));
    Outcome::of(&mut shell).is_refused(&["out.json: cannot write"]);
    assert_eq!(stage.read("out.json"), "old");
    assert_eq!(stage.path("").read_dir().unwrap().count(), 3);
}
