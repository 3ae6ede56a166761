//! The check itself, on small crates.

use crate::circles::{Imports, between_folders, circles};
use crate::resolve;

fn imports(files: &[(&str, &str)]) -> Imports {
    resolve::imports(&files.iter().map(|&(file, text)| (file.into(), text.into())).collect())
}

/// The circles of a crate in which `a.rs` imports `b.rs`, and `b.rs` has this text.
fn circles_with(b: &str) -> Vec<String> {
    circles(&imports(&[
        ("lib.rs", "mod a; mod b; mod all { pub use crate::a::*; } pub use a::A as Renamed;"),
        ("a.rs", "pub struct A(crate::b::B); pub fn run() {} thread_local!(pub static MADE: u8);"),
        ("b.rs", &format!("pub struct B; {b}")),
    ]))
}

#[test]
fn each_way_to_name_an_item_closes_a_circle() {
    for (b, item) in [
        ("use crate::a::A;", "A"),
        ("use crate::Renamed;", "A"),
        ("use crate::all::{A as _};", "A"),
        ("use crate::all::MADE;", "MADE"),
        ("use crate::a::{self}; fn f() { a::run() }", "run"),
        ("use super::all::*; fn f(_: Vec<A>) {}", "A"),
        ("pub use crate::a::A; impl A {}", "A"),
        ("fn f() { use super::a::run; }", "run"),
        ("fn f() { super::Renamed::new(); }", "A"),
        ("fn f() { println!(\"{:?}\", (1, crate::a::run())); }", "run"),
        ("mod inner { use super::super::a::A; }", "A"),
        ("#[cfg(windows)] use crate::a::A;", "A"),
        ("#[cfg(any(test, unix))] use crate::a::A;", "A"),
        ("struct C(#[serde(default = \"crate::a::run\")] ());", "run"),
    ] {
        assert_eq!(circles_with(b), [format!("a.rs -> b.rs: B\nb.rs -> a.rs: {item}")], "{b}");
    }
}

#[test]
fn re_exports_tests_and_doc_links_close_none() {
    for b in [
        "pub use crate::a::A;",
        "pub(crate) use crate::a::*;",
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "#[cfg(all(unix, test))] use crate::a::A;",
        "impl B { #[cfg(test)] fn f(_: crate::a::A) {} }",
        "/// See [`crate::a::A`].\nfn f() {}",
        "use crate::a::*; struct A; fn f(_: A) {}",
    ] {
        assert_eq!(circles_with(b), [""; 0], "{b}");
    }
}

#[test]
fn a_parent_and_its_child_can_be_a_circle_in_a_binary_too() {
    let found = circles(&imports(&[
        ("bin/tool/main.rs", "mod top; fn main() { top::run() }"),
        ("bin/tool/top/mod.rs", "mod rows; struct Options; pub fn run() { rows::draw() }"),
        ("bin/tool/top/rows.rs", "use super::Options; pub fn draw() {}"),
    ]));
    let down = "bin/tool/top/mod.rs -> bin/tool/top/rows.rs: draw";
    let up = "bin/tool/top/rows.rs -> bin/tool/top/mod.rs: Options";
    assert_eq!(found, [format!("{down}\n{up}")]);
}

#[test]
fn a_circle_of_three_is_found() {
    let found = circles(&imports(&[
        ("lib.rs", "mod a; mod b; #[path = \"other.rs\"] mod c;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b.rs", "pub struct B(crate::c::C);"),
        ("other.rs", "pub struct C(crate::a::A);"),
    ]));
    assert_eq!(found, ["a.rs -> b.rs: B\nb.rs -> other.rs: C\nother.rs -> a.rs: A"]);
}

#[test]
fn folders_can_be_a_circle_where_files_are_not() {
    let imports = imports(&[
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "pub mod low; pub struct High(crate::b::B);"),
        ("a/low.rs", "pub struct Low;"),
        ("b/mod.rs", "pub struct B(crate::a::low::Low);"),
    ]);
    assert_eq!(circles(&imports), [""; 0]);
    assert_eq!(circles(&between_folders(&imports)), ["a -> b: B\nb -> a: Low"]);
}

#[test]
#[should_panic(expected = "cannot find crate::Missing")]
fn a_path_that_cannot_be_followed_is_not_passed_over() {
    circles_with("use crate::Missing;");
}
