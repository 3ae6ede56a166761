use std::collections::{BTreeSet, HashSet};

use pulldown_cmark::{Event, Options, Parser, Tag};
use tracing::info_span;
use tracing_latency::{Format, Recorder, Snapshot};

use crate::hlog_reads_back;
use crate::scene::{TEXT_FORMATS, assert_has, named, play, play_with, report};

#[rustfmt::skip]
const HOSTILE: &[&str] = &[
    "a,b", "a b", "a_b", "a%20b", "a;b", "a|b", "a\\|b", "a\"b", "a\nb", "a\\nb", "a\r\nb", "a\tb",
    "a\0b", "a\u{1b}[2Jb", "a\u{9b}2Jb", "a\u{202e}b", "a\u{2028}b", "a\\", "a", "a ", " a", "a 12",
    "a_[k]", "# a", "=1+1", "'=1+1", "+1", "-1", "@SUM(A1)", " =1", "<script>alert(1)</script>",
    "&lt;", "[a](b)", "![a](b)", "*a*", "_a_", "`a`", "~~a~~", "$a$", "\"} 1", "",
];

/// Each hostile text as the name of a span, which is also slow at times and left open once.
fn as_names() -> Snapshot {
    let mut snapshot = Snapshot::default();
    play(|scene| {
        let _open: Vec<_> = HOSTILE.iter().map(|name| named(name)).collect();
        for name in HOSTILE {
            for call in 0..100 {
                named(name).in_scope(|| scene.pass_ms(if call == 0 { 9 } else { 1 }));
            }
        }
        snapshot = scene.recorder.snapshot();
    });
    snapshot
}

/// Each hostile text as a label's value.
fn as_values() -> Snapshot {
    play_with(Recorder::builder().group_by(["key"]), |scene| {
        HOSTILE.iter().for_each(|&key| info_span!("get", key).in_scope(|| scene.pass_ms(1)));
    })
}

#[track_caller]
fn assert_one_each(items: impl IntoIterator<Item = impl AsRef<str>>) {
    let items: Vec<_> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    let distinct = items.iter().collect::<HashSet<_>>().len();
    assert_eq!((items.len(), distinct), (HOSTILE.len(), HOSTILE.len()), "{items:#?}");
}

fn records(csv: &str) -> Vec<csv::StringRecord> {
    csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect()
}

#[test]
fn no_format_holds_a_character_that_a_terminal_acts_on() {
    for snapshot in [as_names(), as_values()] {
        for format in TEXT_FORMATS.into_iter().chain([Format::Hlog]) {
            let allowed = if format == Format::Csv { "\n\r\t" } else { "\n" };
            let acts = |c: char| {
                (c.is_control() && !allowed.contains(c)) || "\u{202e}\u{2028}".contains(c)
            };
            assert!(!report(&snapshot, format).contains(acts), "{format:?}");
        }
    }
}

#[test]
fn the_terminal_has_a_row_for_each() {
    let table = report(&as_names(), Format::Text);
    assert_one_each(table.lines().filter(|line| line.contains(" 100  ")));
}

#[test]
fn csv_cells_are_whole_distinct_and_never_formulas() {
    for (snapshot, column) in [(as_names(), 0), (as_values(), 2)] {
        let records = records(&report(&snapshot, Format::Csv));
        assert_one_each(records.iter().filter(|row| &row[3] == "wall").map(|row| &row[column]));
        for cell in records.iter().flatten() {
            assert!(!cell.trim_start().starts_with(['=', '+', '-', '@']), "{cell:?}");
        }
    }
    let names = records(&report(&as_names(), Format::Csv));
    for name in ["a,b", "a\"b", "a\r\nb", "a\\", "'=1+1", "a\\u{1b}[2Jb"] {
        assert!(names.iter().any(|row| &row[0] == name), "{name:?}");
    }
    assert_has(&report(&as_values(), Format::Csv), r#","key=""a;b""",wall"#);
}

#[test]
fn the_unified_runtime_table_has_a_line_of_15_cells_for_each() {
    for snapshot in [as_names(), as_values()] {
        let table = report(&snapshot, Format::UnifiedRuntime);
        assert_eq!(table.lines().count(), 2 + HOSTILE.len());
        let records = records(table.split_once('\n').unwrap().1);
        assert!(records.iter().all(|row| row.len() == 15 && !row[0].starts_with(['=', '@'])));
        assert_one_each(records.iter().map(|row| &row[0]));
    }
}

#[test]
fn markdown_shows_each_as_it_is() {
    for (snapshot, shape) in [(as_names(), "TEXT"), (as_values(), "key=TEXT")] {
        let markdown = report(&snapshot, Format::Markdown);
        let mut texts = Vec::new();
        for event in Parser::new_ext(&markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION)
        {
            match event {
                Event::Start(Tag::TableCell | Tag::Paragraph | Tag::Heading { .. }) => {
                    texts.push(String::new());
                }
                Event::Text(text) => texts.last_mut().unwrap().push_str(&text),
                Event::Start(
                    Tag::Table(_) | Tag::TableHead | Tag::TableRow | Tag::BlockQuote(_),
                )
                | Event::End(_) => {}
                // A waterfall's bar.
                Event::Code(bar)
                    if bar.chars().all(|c| matches!(c, '\u{2580}'..='\u{259f}' | ' ')) => {}
                markup => panic!("{markup:?} in:\n{markdown}"),
            }
        }
        let shown = HOSTILE.iter().filter(|text| {
            !text.is_empty()
                && text.chars().all(|c| matches!(c, ' '..='~'))
                && !text.contains("\\n")
        });
        for text in shown.filter(|text| shape == "TEXT" || !text.contains([';', '"'])) {
            let expected = shape.replace("TEXT", text);
            let found =
                |cell: &String| *cell == expected || cell.ends_with(&format!("{{{expected}}}"));
            assert!(texts.iter().any(found), "{expected:?} is not in:\n{markdown}");
        }
    }
}

#[test]
fn hlog_tags_are_distinct() {
    for snapshot in [as_names(), as_values()] {
        let lines = hlog_reads_back::read(&report(&snapshot, Format::Hlog));
        assert_one_each(lines.iter().map(|line| &line.0).filter(|tag| tag.ends_with("|wall")));
    }
}

#[test]
fn each_is_one_frame_of_a_folded_stack() {
    let folded = report(&as_names(), Format::Folded);
    let frames: Vec<_> =
        folded.lines().map(|line| line.strip_suffix(" 108000000").unwrap()).collect();
    assert_one_each(frames.iter().map(|frame| frame.trim()));
    let misread = |frame: &&str| {
        frame.contains(';')
            || frame.starts_with('#')
            || frame.ends_with(" 12")
            || frame.ends_with("_[k]")
    };
    assert!(!frames.iter().any(misread), "{folded}");
}

/// Also leaves the files that `.ci/prometheus` gives to the official parser.
#[test]
fn prometheus_series_are_distinct() {
    let fields =
        play_with(Recorder::builder().group_by(["a.b", "a_b", "le", "name", "é"]), |_| {
            info_span!("get", a.b = 1, a_b = 2, le = 3, name = 4, "é" = 5).in_scope(|| {});
            info_span!("get", le = "").in_scope(|| {});
            info_span!("get").in_scope(|| {});
        });
    let pages = [("names", as_names()), ("values", as_values()), ("fields", fields)];
    let [names, values, fields] = pages.map(|(file, snapshot)| {
        let page = report(&snapshot, Format::Prometheus);
        std::fs::write(format!("{}/{file}.prom", env!("CARGO_TARGET_TMPDIR")), &page).unwrap();
        let calls =
            page.lines().filter_map(|line| line.strip_prefix("tracing_latency_calls_total"));
        calls.map(|line| line.replace(module_path!(), "t")).collect::<BTreeSet<_>>()
    });
    assert_one_each(names);
    assert!(values.contains(r#"{name="get",target="t",key="\"} 1"} 1"#), "{values:#?}");
    assert_one_each(values);
    assert_eq!(
        Vec::from_iter(fields),
        [
            r#"{name="get",target="t",a_b="1",a_b_2="2",field_le="3",field_name="4",field__="5"} 1"#,
            r#"{name="get",target="t",field_le=" "} 1"#,
            r#"{name="get",target="t"} 1"#,
        ]
    );
}

#[test]
fn json_keeps_each_exactly() {
    let snapshot = Snapshot::from_json(report(&as_names(), Format::Json)).unwrap();
    for name in HOSTILE.iter().filter(|name| !name.is_empty()) {
        assert_eq!(snapshot.get(name).unwrap().completed(), 100, "{name:?}");
    }
}
