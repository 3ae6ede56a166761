use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::Path;

use crate::child::{Ended, Program, completed, counts, hlog_counts, program};
use crate::os;

tests! {
    the_extension_picks_the_format,
    a_prefix_overrides_it,
    the_pid_is_filled_in,
    relative_paths_are_fixed_at_the_start,
    links_are_followed,
    a_pipe_is_written_in_place,
    dev_stdout_is_the_programs_own_stream,
    a_file_is_replaced_and_not_rewritten,
    permissions_are_ordinary_or_kept,
    a_protected_file_is_left_alone,
    an_unwritable_path_warns_once_and_stderr_gets_the_report,
    losses_reach_stderr_if_no_output_can_hold_them,
    open_spans_reach_stderr_at_the_end_if_no_output_can_hold_them,
    only_a_terminal_gets_colour,
}

const CSV_HEADING: &str = "name,target,labels,measure,count,failed,sum,min,mean,max,stdev,\
                           p50,p90,p99,p99.9,p99.99,p99.999,p99.9999\n";

fn writing(output: &str) -> Program {
    program("init work:3").set("OUTPUT", output)
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[track_caller]
fn assert_fell_back(ended: &Ended, cause: &str) {
    let warning = ended.only_warning();
    assert!(warning.starts_with("TRACING_LATENCY_OUTPUT") && warning.contains(cause), "{warning}");
    assert_eq!(ended.tables().last(), Some(&3));
}

fn the_extension_picks_the_format() {
    let ended = writing("stdout,a.txt,a.csv,a.json,a.md,a.hlog,a.prom,a.folded").run();
    assert_eq!(ended.stderr, "");
    assert_eq!(counts(&ended.stdout, "work"), [3]);
    assert_eq!(counts(&ended.file("a.txt"), "work"), [3]);
    assert!(ended.file("a.csv").starts_with(&format!("{CSV_HEADING}work,process::program,,wall,3,")));
    assert_eq!(completed(&ended.snapshot("a.json"), "work"), 3);
    assert!(ended.file("a.md").starts_with('#'));
    assert_eq!(hlog_counts(&ended.path("a.hlog")), [3]);
    assert!(ended.file("a.prom").contains("le=\"+Inf\"} 3\n"));
    assert!(ended.file("a.folded").starts_with("work "));
}

fn a_prefix_overrides_it() {
    let ended = writing("json:a.csv,ur:table,csv:stdout,run:1.json").run();
    assert_eq!(completed(&ended.snapshot("a.csv"), "work"), 3);
    assert!(ended.file("table").starts_with("Latency histogram:\n"));
    assert!(ended.stdout.starts_with(CSV_HEADING));
    assert_eq!(completed(&ended.snapshot("run:1.json"), "work"), 3);
}

fn the_pid_is_filled_in() {
    let ended = writing("run-{pid}.csv").run();
    assert_eq!(ended.files(), [format!("run-{}.csv", ended.pid)]);
}

fn relative_paths_are_fixed_at_the_start() {
    let start = program("init chdir:elsewhere work:3").set("OUTPUT", "a.txt");
    fs::create_dir(start.path("elsewhere")).unwrap();
    assert_eq!(counts(&start.run().file("a.txt"), "work"), [3]);
}

fn links_are_followed() {
    let start = writing("to-old.txt,dangling.txt,chain.txt");
    fs::create_dir(start.path("in")).unwrap();
    fs::write(start.path("in/old"), "old").unwrap();
    let links = [
        ("to-old.txt", "in/old"),
        ("dangling.txt", "in/new"),
        ("chain.txt", "in/link"),
        ("in/link", "../far"),
    ];
    links.iter().for_each(|(link, target)| symlink(target, start.path(link)).unwrap());
    let ended = start.run();
    assert!(links.iter().all(|(link, _)| ended.path(link).is_symlink()));
    for target in ["in/old", "in/new", "far"] {
        assert_eq!(counts(&ended.file(target), "work"), [3], "{target}");
    }
}

fn a_pipe_is_written_in_place() {
    let start = writing("pipe.txt");
    os::make_fifo(&start.path("pipe.txt"));
    let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(start.path("pipe.txt"));
    let (ended, mut table) = (start.run(), String::new());
    reader.unwrap().read_to_string(&mut table).unwrap();
    assert_eq!(counts(&table, "work"), [3]);
    assert!(fs::metadata(ended.path("pipe.txt")).unwrap().file_type().is_fifo());
}

fn dev_stdout_is_the_programs_own_stream() {
    // As under `> out`: neither the program's lines nor ours may overwrite the other's.
    let mut start = program("say:before init work:3 flush say:after").set("OUTPUT", "txt:/dev/stdout");
    start.command.stdout(File::create(start.path("out")).unwrap());
    let out = start.run().file("out");
    assert!(out.starts_with("before\nlatency over") && out.contains("\nok\nafter\n"), "{out}");
    assert_eq!(counts(&out, "work"), [3, 3]);

    // As under systemd, where the path cannot be opened.
    let (journal, theirs) = UnixStream::pair().unwrap();
    let mut start = writing("csv:/dev/stdout");
    start.command.stdout(OwnedFd::from(theirs));
    assert_eq!(start.run().stderr, "");
    let mut heading = String::new();
    BufReader::new(journal).read_line(&mut heading).unwrap();
    assert_eq!(heading, CSV_HEADING);
}

fn a_file_is_replaced_and_not_rewritten() {
    let start = writing("a.txt");
    fs::write(start.path("a.txt"), "old").unwrap();
    let reader = File::open(start.path("a.txt")).unwrap();
    let ended = start.run();
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    assert_eq!((counts(&ended.file("a.txt"), "work"), ended.files()), (vec![3], vec!["a.txt".into()]));
}

fn permissions_are_ordinary_or_kept() {
    let start = writing("new.csv,private.csv");
    File::create(start.path("private.csv")).unwrap().set_permissions(Permissions::from_mode(0o600)).unwrap();
    let ended = start.run();
    assert_eq!((mode(&ended.path("new.csv")), mode(&ended.path("private.csv"))), (0o644, 0o600));
}

fn a_protected_file_is_left_alone() {
    let start = program("give_up_root init work:3").set("OUTPUT", "a.csv");
    fs::set_permissions(start.path(""), Permissions::from_mode(0o777)).unwrap();
    fs::write(start.path("a.csv"), "old").unwrap();
    fs::set_permissions(start.path("a.csv"), Permissions::from_mode(0o444)).unwrap();
    let ended = start.run();
    assert_fell_back(&ended, "Permission denied");
    assert_eq!((ended.file("a.csv"), ended.files()), ("old".into(), vec!["a.csv".into()]));
}

fn an_unwritable_path_warns_once_and_stderr_gets_the_report() {
    let outputs = [
        ("missing/a.csv", "No such file or directory"),
        ("folder.csv", "Is a directory"),
        ("loop.csv", "symbolic links"),
        ("unread.csv", "No such device"),
        ("csv:/dev/full", "No space left"),
    ];
    for (output, cause) in outputs {
        let start = program("init work:1 flush work:2").set("OUTPUT", format!("{output},good.txt"));
        fs::create_dir(start.path("folder.csv")).unwrap();
        symlink("loop.csv", start.path("loop.csv")).unwrap();
        os::make_fifo(&start.path("unread.csv"));
        let ended = start.run();
        assert_fell_back(&ended, cause);
        assert!(ended.stdout.starts_with("could not write /") && ended.stdout.contains(cause));
        assert_eq!(counts(&ended.file("good.txt"), "work"), [3]);
    }
}

fn losses_reach_stderr_if_no_output_can_hold_them() {
    let run = |output| program("too_long").set("OUTPUT", output).run();
    assert!(run("a.csv").only_warning().starts_with("losses: "));
    assert_eq!(run("a.csv,a.json").stderr, "");
}

fn open_spans_reach_stderr_at_the_end_if_no_output_can_hold_them() {
    let run = |output| program("init open flush exit:0").set("OUTPUT", output).run();
    for output in ["a.csv", "ur:a", "a.folded", "a.hlog"] {
        let ended = run(output);
        assert!(ended.only_warning().starts_with("nothing lost; 1 span still open (oldest: open, "));
    }
    assert_eq!(run("a.csv,a.json").stderr, "");
}

fn only_a_terminal_gets_colour() {
    let coloured_with = |variable, value| {
        let (screen, tty) = os::terminal();
        let mut start = writing("stderr,stdout,a.txt").env("TERM", "xterm").env(variable, value);
        start.command.stderr(tty.try_clone().unwrap());
        let ended = start.run();
        assert!(!ended.stdout.contains('\x1b') && !ended.file("a.txt").contains('\x1b'));
        let heading = BufReader::new(screen).lines().next().unwrap().unwrap();
        assert!(heading.contains("latency over"), "{heading:?}");
        heading.contains('\x1b')
    };
    assert!(coloured_with("NO_COLOR", ""));
    assert!(!coloured_with("NO_COLOR", "1"));
    assert!(!coloured_with("TERM", "dumb"));
}
