//! Imports point one way: no files of `src/` import each other in a circle, and no folders do.
//!
//! A file imports another when it names an item that the other defines, whatever re-exports lie
//! between them. `mod x;` and a re-export that the file does not use itself are not imports. Code
//! for every platform and feature counts, but unit tests and doc links do not. Method calls are not
//! seen, since finding their `impl` takes the compiler.

mod circles;
mod finds_circles;
mod modules;
mod resolve;

use std::fs;
use std::path::Path;

use self::circles::{Imports, circles};
use self::modules::Sources;

#[test]
fn no_files_import_each_other_in_a_circle() {
    let found = circles(&imports_of_src());
    assert!(found.is_empty(), "files import each other:\n\n{}", found.join("\n\n"));
}

#[test]
fn no_folders_import_each_other_in_a_circle() {
    let found = circles(&circles::between_folders(&imports_of_src()));
    assert!(found.is_empty(), "folders import each other:\n\n{}", found.join("\n\n"));
}

fn imports_of_src() -> Imports {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Sources::new();
    let mut folders = vec![src.clone()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                sources.insert(path.strip_prefix(&src).unwrap().to_owned(), text);
            }
        }
    }
    resolve::imports(&sources)
}
