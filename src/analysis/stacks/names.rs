//! What the name of a Rust function says of it.

/// Without what the compiler adds for a closure or an `async` body, which belongs to its function.
pub(super) fn plain(mut name: &str) -> &str {
    while let Some((outer, last)) = name.rsplit_once("::")
        && last.starts_with('{')
        && last.ends_with('}')
    {
        name = outer;
    }
    name
}

/// Words for a closure or an `async` body of which line tables give nothing but a number.
pub(super) fn nameless(name: &str) -> Option<&'static str> {
    let kind = name.strip_prefix('{')?;
    Some(if kind.starts_with("closure") { "a closure" } else { "async code" })
}

/// The crates that a function may be written in: its own, or those of its type and of its trait.
pub(super) fn crates(name: &str) -> impl Iterator<Item = &str> {
    let of_trait = name.strip_prefix('<').and_then(|rest| outside_brackets(rest, " as "));
    let of_type = name.split_once("<impl ").map(|(_, rest)| rest);
    [name].into_iter().chain(of_trait).chain(of_type).filter_map(|path| {
        let path = path.trim_start_matches(['<', '&']).trim_start_matches("mut ");
        path.trim_start_matches("dyn ").split_once("::").map(|(first, _)| first)
    })
}

/// What follows `word`, where that is not inside angle brackets.
fn outside_brackets<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let mut depth = 0usize;
    text.char_indices().find_map(|(at, c)| {
        depth = (depth + usize::from(c == '<')).saturating_sub(usize::from(c == '>'));
        text[at..].strip_prefix(word).filter(|_| depth == 0)
    })
}

/// Its last two words, as `File::sync_all`, without type arguments or the trait.
pub(super) fn short(name: &str) -> String {
    let name = plain(name);
    let (mut depth, mut bare) = (0usize, String::new());
    let (owner, method) = match name.strip_prefix('<').and_then(|rest| rest.rsplit_once(">::")) {
        Some((inside, method)) => {
            let end = outside_brackets(inside, " as ").map_or(0, |rest| rest.len() + " as ".len());
            (&inside[..inside.len() - end], Some(method))
        }
        None => (name, None),
    };
    for c in owner.trim_start_matches('&').trim_start_matches("mut ").chars() {
        depth += usize::from(c == '<');
        bare.extend((depth == 0).then_some(c));
        depth = depth.saturating_sub(usize::from(c == '>'));
    }
    let words = Vec::from_iter(bare.split("::").chain(method).filter(|word| !word.is_empty()));
    let last = words[words.len().saturating_sub(2)..].join("::");
    match words[..] {
        [first, _, _, ..] if !is_standard(name) => format!("{first}'s {last}"),
        // Below its first module, a function of std's is in modules that nobody names.
        [_, module, .., inner, function] if !inner.starts_with(char::is_uppercase) => {
            format!("{module}::{function}")
        }
        _ => last,
    }
}

pub(super) fn is_standard(name: &str) -> bool {
    crates(name).all(|it| matches!(it, "std" | "core" | "alloc" | "hashbrown" | "__rustc"))
}

/// Whether it frees memory, or drops a value.
pub(super) fn is_freeing(name: &str) -> bool {
    const IN_C: &[&str] = &["free", "cfree", "munmap", "mi_free", "sdallocx", "_rjem_sdallocx"];
    IN_C.contains(&name)
        || name.trim_start_matches("core::ptr::").starts_with("drop_in_place")
        || name.ends_with(" as core::ops::drop::Drop>::drop") && is_standard(name)
        || name.ends_with("::drop_slow")
}

/// Whether an executor polls a task in it. What lies above that did not cause what lies below.
pub(super) fn runs_a_task(name: &str) -> bool {
    name.trim_start_matches('<').starts_with("tokio::runtime::task::")
        || name.starts_with("<tokio::runtime::blocking::task::")
}

/// Whether it polls a future. The program's `async fn`s are often inlined into a library's such function.
pub(super) fn polls(name: &str) -> bool {
    let last = plain(name).rsplit("::").next().unwrap_or_default();
    matches!(last, "poll" | "poll_next" | "try_poll" | "poll_frame")
}

/// Whether it does work of its own, as far as its name shows. The others only call what they are given.
pub(super) fn does_work(name: &str) -> bool {
    const CALLERS: &[&str] =
        &["std::panic", "std::thread::local", "std::sys::backtrace", "std::rt"];
    let is_framework = |it| matches!(it, "core" | "tokio" | "tracing" | "tracing_latency");
    name.contains("::")
        && plain(name) == name
        && crates(name).next().is_some_and(|it| !is_framework(it))
        && !name.contains("core::ops::function::")
        && !CALLERS.iter().any(|it| name.starts_with(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_in_the_crates_of_its_type_and_trait_and_not_of_their_arguments() {
        for (name, expected) in [
            ("shop::pay::{{closure}}", &["shop"][..]),
            ("core::ptr::drop_in_place<shop::Cache>", &["core"]),
            ("<shop::Id as core::fmt::Display>::fmt", &["shop", "core"]),
            (
                "<alloc::vec::Vec<<shop::A as shop::B>::C> as serde::Serialize>::f",
                &["alloc", "serde"],
            ),
            ("<&mut shop::Cart>::total", &["shop"]),
            ("memcpy", &[]),
        ] {
            assert_eq!(Vec::from_iter(crates(name)), expected, "{name}");
        }
    }

    #[test]
    fn a_short_name_keeps_the_type_the_method_and_a_crate_that_is_not_standard() {
        for (name, expected) in [
            ("std::fs::File::sync_all", "File::sync_all"),
            ("std::sync::mpmc::Receiver<T>::recv::{{closure}}", "Receiver::recv"),
            ("<std::net::tcp::TcpStream as std::io::Read>::read", "TcpStream::read"),
            ("regex::regex::string::Regex::new", "regex's Regex::new"),
            ("serde_json::from_slice", "serde_json::from_slice"),
            ("<flate2::Encoder<W> as std::io::Write>::write", "flate2's Encoder::write"),
            ("std::thread::functions::sleep", "thread::sleep"),
            ("<&mut json::de::Reader<R> as serde::De>::seq", "json's Reader::seq"),
            ("fsync", "fsync"),
        ] {
            assert_eq!(short(name), expected);
        }
    }
}
