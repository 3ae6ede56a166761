//! Puts the snapshots of both versions in one form, and walks two of them side by side.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

const MAX_STEPS: usize = 64;

/// Whether a program's calls are so rare that each of them is in the tail.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tail {
    Exact,
    /// It is an estimate, from whichever calls a version picks.
    Sampled,
}

/// A snapshot without what the versions may differ in. Its names, paths and label sets are keyed by
/// what they are, so that a difference can be named and one missing entry does not shift the rest.
pub fn comparable(json: &str, few_size_classes: bool, tail: Tail) -> Result<Value, String> {
    // The release's reader drops the fields that it does not know, and no others. It also checks
    // that each histogram's count, sum and extremes agree with its buckets.
    let read = old::Snapshot::from_json(json).map_err(|error| error.to_string())?;
    let mut snapshot = serde_json::to_value(read).unwrap();
    snapshot["processes"].take();
    // Where the history is cut is not promised.
    snapshot["past"].take();

    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut names = take_list(&mut snapshot["names"]);
    // Which size classes find room depends on whose buffer is added up first. The totals do not.
    if few_size_classes {
        snapshot["losses"]["work_overflow"] = "any number".into();
        for work in names.iter_mut().filter_map(|name| name.get_mut("work")) {
            work["cells"] = without_sizes(work["cells"].take());
        }
    }
    let mut has_same_tail = tail == Tail::Exact;
    let slowest = names.iter_mut().flat_map(|name| name["slowest"].as_array_mut()).flatten();
    for call in slowest.filter(|call| call.get("timeline").is_some()) {
        let mut steps = take_list(&mut call["timeline"]["steps"]);
        // Only today's version gives a lone step a timeline, to show the error that it logged.
        if steps.len() == 1 && steps[0]["failed"] == true {
            call.as_object_mut().unwrap().remove("timeline");
            continue;
        }
        // Which steps find no room in a full timeline, with their fields, depends on the order of siblings.
        if steps.len() == MAX_STEPS && steps.iter().any(|step| step["incomplete"] == true) {
            steps = vec![json!({ "span": steps[0]["span"], "wall_ns": steps[0]["wall_ns"] })];
            call["fields"].take();
        }
        let timeline = &mut call["timeline"];
        if has_a_step_that_may_have_been_ready(&steps) {
            steps.iter_mut().for_each(|step| step["critical_ns"] = Value::Null);
            has_same_tail = false;
        }
        if steps.iter().any(|step| step["merged"].as_u64() > Some(1)) {
            timeline["threads"].take();
        }
        timeline["steps"] = as_tree(steps);
    }
    let name_keys: Vec<_> =
        names.iter().map(|name| text(&name["target"]) + "::" + &text(&name["name"])).collect();

    let mut paths = take_list(&mut snapshot["paths"]);
    let mut path_keys: Vec<String> = Vec::new();
    for path in &mut paths {
        let (place, name) = (path["place"].take(), path["name"].take());
        let above = match place["child_of"].as_u64() {
            Some(parent) => path_keys[parent as usize].clone(),
            None => text(&place),
        };
        path_keys.push(format!("{above} > {}", name_keys[name.as_u64().unwrap() as usize]));
        // Examples are picked at random.
        path["examples"].take();
        if !has_same_tail {
            path["tail"].take();
        }
        let cells = take_list(&mut path["cells"]).into_iter();
        path["cells"] = Map::from_iter(cells.map(|cell| (cell["labels"].to_string(), cell))).into();
    }
    snapshot["the order"] = json!({ "of names": name_keys, "of paths": path_keys });
    snapshot["names"] = Map::from_iter(name_keys.into_iter().zip(names)).into();
    snapshot["paths"] = Map::from_iter(path_keys.into_iter().zip(paths)).into();
    Ok(snapshot)
}

/// Checks that today's reader keeps all of a file that the release saved.
pub fn opens_whole(json: &str) -> Result<(), String> {
    let read = new::Snapshot::from_json(json).map_err(|error| error.to_string())?;
    let [file, saved_again]: [Value; 2] =
        [json, &serde_json::to_string(&read).unwrap()].map(|it| serde_json::from_str(it).unwrap());
    let may_change = |field: &str, _: &Value, _: &Value| (field == "version").then_some(true);
    differences(&file, &saved_again, &may_change).into_iter().next().map_or(Ok(()), Err)
}

/// Whether a step ended right after a sibling that began later, as a future does that `buffered` or
/// `select!` did not poll meanwhile. The release put the sibling's time down to that step.
fn has_a_step_that_may_have_been_ready(steps: &[Value]) -> bool {
    let ns = |step: &Value, field: &str| step[field].as_u64().unwrap_or(0);
    let children = || steps.iter().skip(1);
    children().any(|step| {
        children().any(|sibling| {
            let gap = ns(step, "end_ns").checked_sub(ns(sibling, "end_ns"));
            step["parent"] == sibling["parent"]
                && ns(sibling, "start_ns") > ns(step, "start_ns")
                && ns(sibling, "wall_ns") >= ns(step, "wall_ns") / 2
                && gap.is_some_and(|gap| gap <= ns(sibling, "wall_ns") / 16)
        })
    })
}

/// Siblings are stored in no set order, and reports sort them. So this does too.
fn as_tree(mut steps: Vec<Value>) -> Value {
    let mut children = vec![Vec::<Value>::new(); steps.len()];
    loop {
        let (mut step, mut own) = (steps.pop().unwrap(), children.pop().unwrap());
        let parent = step.as_object_mut().unwrap().remove("parent").and_then(|it| it.as_u64());
        // Calls that are merged into one step give it the thread of whichever comes first.
        if step["merged"].as_u64() > Some(1) {
            step["thread"].take();
        }
        own.sort_by_cached_key(Value::to_string);
        step["children"] = own.into();
        match children.get_mut(parent.unwrap_or(0) as usize) {
            Some(siblings) => siblings.push(step),
            None => return step,
        }
    }
}

fn without_sizes(cells: Value) -> Value {
    let mut totals = BTreeMap::<String, [u128; 5]>::new();
    for mut cell in cells.as_array().cloned().unwrap_or_default() {
        cell["kind"]["size_bits"].take();
        let total = totals.entry(cell["kind"].to_string()).or_default();
        for pace in cell["paces"].as_object().unwrap().values() {
            let amounts = &pace["amounts"];
            let parts = [&pace["calls"], &pace["ns"], &amounts[0], &amounts[1], &amounts[2]];
            for (sum, part) in total.iter_mut().zip(parts) {
                *sum += part.to_string().parse::<u128>().unwrap();
            }
        }
    }
    let cell = |[calls, ns, amounts @ ..]: [u128; 5]| {
        let ns = u64::try_from(ns).map_or_else(|_| json!(ns.to_string()), Value::from);
        json!({ "paces": { "any": { "calls": calls, "ns": ns } }, "amounts": format!("{amounts:?}") })
    };
    Map::from_iter(totals.into_iter().map(|(kind, sums)| (kind, cell(sums)))).into()
}

fn take_list(value: &mut Value) -> Vec<Value> {
    std::mem::take(value.as_array_mut().unwrap())
}

/// Says whether two values of a field agree. `None` has their parts compared, or else wants them equal.
pub type Rule<'a> = &'a dyn Fn(&str, &Value, &Value) -> Option<bool>;

/// A line for each place where two snapshots disagree.
pub fn differences(first: &Value, second: &Value, rule: Rule<'_>) -> Vec<String> {
    let mut found = Vec::new();
    walk(&mut Vec::new(), first, second, rule, &mut found);
    found
}

fn walk(place: &mut Vec<String>, a: &Value, b: &Value, rule: Rule<'_>, found: &mut Vec<String>) {
    let verdict = if a == b { Some(true) } else { rule(place.last().map_or("", |s| s), a, b) };
    let parts: Vec<_> = match (verdict, a, b) {
        (Some(true), ..) => return,
        (None, Value::Object(x), Value::Object(y)) => {
            let fields: BTreeSet<_> = x.keys().chain(y.keys()).collect();
            fields.into_iter().map(|field| (field.clone(), &a[field], &b[field])).collect()
        }
        (None, Value::Array(x), Value::Array(y)) if x.len() == y.len() => {
            (0..x.len()).map(|at| (at.to_string(), &x[at], &y[at])).collect()
        }
        _ => {
            let (a, b) = (a.to_string(), b.to_string());
            return found.push(format!("{}:\n    {a:.300}\n    {b:.300}", place.join(" / ")));
        }
    };
    for (part, a, b) in parts {
        place.push(part);
        walk(place, a, b, rule, found);
        place.pop();
    }
}
