use crate::stage::{Outcome, Stage, run_of};

const NAME: &str = "<script>x</script>\u{1b}[2J|\n";

#[test]
fn a_name_cannot_act_on_a_terminal_or_a_page() {
    let stage = Stage::new();
    stage.save("a.json", &run_of(&[(NAME, 100, 100)]));
    stage.save("b.json", &run_of(&[(NAME, 100, 200)]));
    for (line, status) in [("report a.json", 0), ("diff a.json b.json --fail-over p50=1%", 1)] {
        let table = stage.run(line).exits(status);
        assert!(table.contains(r"\u{1b}[2J|\n") && !table.contains('\u{1b}'), "{table}");
        let page = stage.run(&format!("{line} -f md")).exits(status);
        assert!(page.contains("&lt;script>") && !page.contains(['<', '\u{1b}']), "{page}");
        let page = stage.run(&format!("{line} -f html")).exits(status);
        assert!(page.contains("&lt;script&gt;x") && !page.contains("<script>x"));
    }
}

#[test]
fn an_error_stays_one_line_of_text() {
    let stage = Stage::new();
    let outcome = Outcome::of(&mut stage.command(&["report", "a\n\u{1b}[2J.json"]));
    outcome.is_refused(&[r"a\n\u{1b}[2J.json"]);
}
