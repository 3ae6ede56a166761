//! Finds the circles among imports, and describes them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// For a file and another that it imports, the names of the items that it takes.
pub type Imports = BTreeMap<(PathBuf, PathBuf), BTreeSet<String>>;

/// The same imports, with each folder of `src/` in place of its files.
pub fn between_folders(imports: &Imports) -> Imports {
    let top = |file: &Path| PathBuf::from(file.iter().next().unwrap());
    let mut between = Imports::new();
    for ((from, to), names) in imports {
        if top(from) != top(to) {
            between.entry((top(from), top(to))).or_default().extend(names.iter().cloned());
        }
    }
    between
}

/// One text for each group of files that all lead to each other, with a line for each import
/// within the group.
pub fn circles(imports: &Imports) -> Vec<String> {
    let files: BTreeSet<_> = imports.keys().map(|(from, _)| from).collect();
    let reach: BTreeMap<_, _> = files.into_iter().map(|f| (f, reached_from(f, imports))).collect();
    let leads_to = |from: &PathBuf, to: &PathBuf| reach.get(from).is_some_and(|r| r.contains(to));

    let mut groups: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for ((from, to), names) in imports.iter().filter(|((from, to), _)| leads_to(to, from)) {
        let first_of_group = reach[from].iter().find(|file| leads_to(file, from));
        let names = Vec::from_iter(names.iter().cloned()).join(", ");
        let line = format!("{} -> {}: {names}", from.display(), to.display());
        groups.entry(first_of_group).or_default().push(line.replace('\\', "/"));
    }
    groups.into_values().map(|lines| lines.join("\n")).collect()
}

fn reached_from<'a>(start: &'a PathBuf, imports: &'a Imports) -> BTreeSet<&'a PathBuf> {
    let (mut reached, mut to_visit) = (BTreeSet::new(), vec![start]);
    while let Some(file) = to_visit.pop() {
        let own = imports.range((file.clone(), PathBuf::new())..);
        for ((_, to), _) in own.take_while(|((from, _), _)| from == file) {
            if reached.insert(to) {
                to_visit.push(to);
            }
        }
    }
    reached
}
