//! A file whose text is short for the memory that it would take is refused, and never an abort.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;

use serde_json::{Value, json};
use tracing_latency::Snapshot;

use crate::stage::{Outcome, Stage, json, run_of};

const EMPTY: &str = "more empty entries than any program writes";

/// A snapshot with `list` in the place of the `"LIST"` that `edit` puts in it.
fn with_list(edit: impl FnOnce(&mut Value), item: &str, megabytes: usize) -> String {
    let mut snapshot = serde_json::from_str(&json(&run_of(&[("handle", 7, 1000)]))).unwrap();
    edit(&mut snapshot);
    let items = format!("{item},").repeat(megabytes * 1_000_000 / (item.len() + 1));
    snapshot.to_string().replace("\"LIST\"", &format!("[{items}{item}]"))
}

fn empty_examples() -> String {
    with_list(|it| it["paths"][0]["examples"] = json!("LIST"), "{}", 30)
}

fn run_within(mebibytes: libc::rlim_t, stage: &Stage, args: &[&str]) -> Outcome {
    let limit = libc::rlimit { rlim_cur: mebibytes << 20, rlim_max: mebibytes << 20 };
    let mut command = stage.command(args);
    // SAFETY: the closure makes one system call, with a pointer to its own value.
    unsafe {
        command.pre_exec(move || {
            assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &limit), 0);
            Ok(())
        })
    };
    Outcome::of(&mut command)
}

#[test]
fn any_list_of_empty_entries() {
    let timeline = json!({"pid": 1, "threads": {}, "steps": "LIST"});
    let full_timeline = format!(
        r#"{{"wall_ns":1,"end_unix_us":1,"thread":"","labels":{{}},"failed":false,"timeline":{}}}"#,
        timeline.to_string().replace("\"LIST\"", &json!(vec![json!({}); 64]).to_string())
    );
    let in_the_past = |it: &mut Value| {
        let mut before = it.clone();
        before["paths"][0]["examples"] = json!("LIST");
        it["past"] = json!({"before": before});
    };
    let stage = Stage::new();
    for file in [
        empty_examples(),
        with_list(|it| it["names"][0]["slowest"][0]["timeline"] = timeline, "{}", 30),
        with_list(|it| it["names"][0]["slowest"] = json!("LIST"), &full_timeline, 3),
        with_list(|it| it["paths"][0]["cells"] = json!("LIST"), r#"{"labels":{}}"#, 3),
        with_list(|it| it["paths"][0]["tail"] = json!("LIST"), r#"{"0":{}}"#, 3),
        with_list(|it| it["setup"]["stopped"] = json!("LIST"), "{}", 3),
        with_list(|it| it["gpus"] = json!({"devices": "LIST"}), "{}", 3),
        with_list(|it| it["peaks"] = json!("LIST"), "{}", 3),
        with_list(in_the_past, "{}", 3),
    ] {
        stage.write("hollow.json", file);
        run_within(1024, &stage, &["report", "hollow.json"]).is_refused(&["hollow.json: ", EMPTY]);
    }
}

#[test]
fn one_that_could_be_real_opens_if_it_fits() {
    let stage = Stage::new();
    let level = r#"{"0":{"calls":1}}"#;
    let file = with_list(|it| it["paths"][0]["tail"] = json!("LIST"), level, 4);
    assert!(Snapshot::from_json(&file).is_ok());
    stage.write("large.json", file);
    run_within(200, &stage, &["report", "large.json"])
        .is_refused(&["large.json: there is not enough memory"]);

    // At some limit there is room to read it, and not for the copy that a merge makes.
    stage.save("small.json", &run_of(&[("other", 1, 1)]));
    let merge = ["merge", "small.json", "large.json", "-o", "all.json"];
    let limits = (320..1024).step_by(40).map(|limit| run_within(limit, &stage, &merge));
    let refusals = Vec::from_iter(limits.take_while(|outcome| outcome.status != Some(0)));
    refusals.iter().for_each(|outcome| outcome.is_refused(&["not enough memory"]));
    refusals.last().unwrap().is_refused(&["for this input"]);
}

#[test]
fn saying_what_is_wrong_takes_little_memory_and_a_short_line() {
    let stage = Stage::new();
    stage.write("version.json", with_list(|it| it["version"] = json!("LIST"), r#"{"":0}"#, 4));
    run_within(256, &stage, &["report", "version.json"]).is_refused(&["damaged: invalid type"]);

    let long_word = |it: &mut Value| it["paths"][0]["place"] = json!("x".repeat(1 << 20));
    stage.write("word.json", with_list(long_word, "", 0));
    let outcome = stage.run("report word.json");
    outcome.is_refused(&["unknown variant `xxx", "x…x", "at line 1"]);
    assert!(outcome.err.len() < 500);
}

#[test]
fn the_library_refuses_it_too() {
    let file = empty_examples();
    assert!(serde_json::from_str::<Snapshot>(&file).unwrap_err().to_string().contains(EMPTY));
}

#[test]
fn so_is_the_answer_of_a_server() {
    let calls = format!(r#"{{"calls":[{}{{}}]}}"#, "{},".repeat(10_000_000));
    for (args, body) in
        [(&["why"][..], empty_examples()), (&["trace", "--for", "1s", "-o", "a.trace"], calls)]
    {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().any(|line| line.unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        });
        run_within(1024, &Stage::new(), &[args, &[&url]].concat()).is_refused(&[&url, EMPTY]);
    }
}
