//! Which cases a name on the command line stands for.

use crate::bounds::BOUNDS;
use crate::builds::Build;
use crate::cases::Case;
use crate::shapes::{FEATURES, MAIN};

/// A name, and the cases or studies that it stands for.
pub type Group = (&'static str, Vec<String>);

pub fn all(cases: &[Case]) -> Vec<Group> {
    let named = |wanted: &dyn Fn(&Case) -> bool| {
        cases.iter().filter(|case| wanted(case)).map(|case| case.name.clone()).collect()
    };
    let mut groups = Vec::new();
    for shape in MAIN.iter().chain(&FEATURES) {
        groups.push((shape.name, named(&|case| case.shape.name == shape.name)));
    }
    for (name, shapes) in [("main", &MAIN[..]), ("features", &FEATURES)] {
        groups.push((name, named(&|case| shapes.iter().any(|it| it.name == case.shape.name))));
    }
    groups.push(("cases", named(&|_| true)));
    groups.push(("reading", vec!["read-routes".to_owned(), "read-paths".to_owned()]));
    groups.push(("bounds", BOUNDS.iter().map(|bound| bound.name.to_owned()).collect()));
    groups
}

/// The processes that the chosen cases need: their own, their baselines', and the release's for
/// each of our own. A case's two builds are neighbours.
pub fn processes<'a>(
    cases: &'a [Case],
    chosen: &[&str],
    with_release: bool,
) -> Vec<(&'a Case, Build)> {
    let mut wanted = Vec::new();
    for case in cases.iter().filter(|case| chosen.contains(&case.name.as_str())) {
        wanted.push((&case.name, Build::Ours));
        wanted.extend(case.baseline.iter().map(|name| (name, Build::Ours)));
        if with_release && case.is_ours {
            wanted.push((&case.name, Build::Release));
        }
    }
    let all = cases.iter().flat_map(|case| [(case, Build::Ours), (case, Build::Release)]);
    all.filter(|&(case, build)| wanted.contains(&(&case.name, build))).collect()
}
