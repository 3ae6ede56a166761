//! Which cases a name on the command line stands for.

use crate::bounds::BOUNDS;
use crate::builds::Build;
use crate::cases::Case;
use crate::limits::limits;
use crate::shapes::{MAIN, SMALL};

/// A name, and the cases or studies that it stands for.
pub type Group = (&'static str, Vec<String>);

pub fn all(cases: &[Case]) -> Vec<Group> {
    let named = |wanted: &dyn Fn(&Case) -> bool| {
        cases.iter().filter(|case| wanted(case)).map(|case| case.name.clone()).collect()
    };
    let mut groups = Vec::new();
    for shape in MAIN.iter().chain(&SMALL) {
        let baseline = Some(crate::cases::name("none", shape.name));
        groups.push((shape.name, named(&|case| case.baseline == baseline)));
    }
    let is_guard = |name: &str| name == "scope" || name == "timer";
    groups.push(("guards", named(&|case| is_guard(&case.name))));
    let pairs =
        ["init", "layer", "scope", "timer"].map(|way| [way.to_owned(), format!("{way}-x2")]);
    groups.push(("threads", pairs.concat()));
    let limited = limits().into_iter().filter(|ratio| ratio.limit.is_some());
    groups.push(("limits", limited.flat_map(|ratio| [ratio.case, ratio.base.0]).collect()));
    groups.push(("cases", named(&|_| true)));
    groups.push(("bounds", BOUNDS.iter().map(|bound| bound.name.to_owned()).collect()));
    groups
}

/// The processes that the chosen cases need: their own, their baselines', and the release's where
/// a limit compares with it. A case's two builds are neighbours.
pub fn processes<'a>(
    cases: &'a [Case],
    chosen: &[&str],
    with_release: bool,
) -> Vec<(&'a Case, Build)> {
    let limits = limits();
    let mut wanted = Vec::new();
    for case in cases.iter().filter(|case| chosen.contains(&case.name.as_str())) {
        wanted.push((&case.name, Build::Ours));
        wanted.extend(case.baseline.iter().map(|name| (name, Build::Ours)));
        let release = (case.name.clone(), Build::Release);
        if with_release && limits.iter().any(|ratio| ratio.base == release) {
            wanted.push((&case.name, Build::Release));
        }
    }
    let all = cases.iter().flat_map(|case| [(case, Build::Ours), (case, Build::Release)]);
    all.filter(|&(case, build)| wanted.contains(&(&case.name, build))).collect()
}
