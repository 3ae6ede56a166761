//! Where a span was made. It becomes six attributes, but only once the span is sent.
//!
//! tracing-opentelemetry asks a tracer for a builder when a span opens, and hands that back when the
//! span starts, which may be much later and on another thread. So the origin travels in the builder.

use std::cell::Cell;
use std::sync::Arc;

use opentelemetry::{Key, KeyValue, Value};
use tracing_core::Metadata;

type Site = &'static Metadata<'static>;

/// The key of the attribute that holds a call site's address. It is known by its own address, which
/// nothing outside this file has.
static SITE: &str = {
    static BYTES: [u8; 4] = *b"site";
    match str::from_utf8(&BYTES) {
        Ok(key) => key,
        Err(_) => unreachable!(),
    }
};
/// The keys of the attributes, in the order in which tracing-opentelemetry would add them.
const KEYS: [&str; 6] = [
    "code.file.path",
    "code.module.name",
    "code.line.number",
    "thread.id",
    "thread.name",
    "target",
];

thread_local! {
    static OPENING: Cell<Option<Site>> = const { Cell::new(None) };
    static THREAD: KeyValue = this_thread();
}

/// The name of this thread as the key, or an empty one, and its id as the value.
fn this_thread() -> KeyValue {
    let thread = std::thread::current();
    // Only `Debug` shows the number.
    let id = format!("{:?}", thread.id()).trim_matches(|it: char| !it.is_ascii_digit()).parse();
    KeyValue::new(Arc::<str>::from(thread.name().unwrap_or_default()), id.unwrap_or(0_i64))
}

/// Tells the tracer which call site the next builder on this thread is for.
pub(crate) fn announce(site: Site) {
    OPENING.set(Some(site));
}

#[derive(Debug, Clone)]
pub(super) struct Origin {
    pub(super) site: Site,
    thread_name: Key,
    thread_id: i64,
}

impl Origin {
    /// The first attributes of the span that was [announced](announce), with room for its fields.
    pub(super) fn packed() -> Option<Vec<KeyValue>> {
        let site = OPENING.take()?;
        let address = std::ptr::from_ref(site).expose_provenance();
        let mut attributes = Vec::with_capacity(2 + site.fields().len());
        attributes.push(KeyValue::new(SITE, address as i64));
        attributes.push(THREAD.try_with(KeyValue::clone).unwrap_or_else(|_| this_thread()));
        Some(attributes)
    }

    /// Takes back out what [`Self::packed`] made.
    pub(super) fn unpack(attributes: &mut Vec<KeyValue>) -> Option<Self> {
        let [site, thread, ..] = &attributes[..] else { return None };
        let is_ours = std::ptr::eq(site.key.as_str(), SITE);
        let (true, &Value::I64(address), &Value::I64(thread_id)) =
            (is_ours, &site.value, &thread.value)
        else {
            return None;
        };
        // SAFETY: only `packed` makes this key, and gives it the exposed address of a `&'static`
        // call site. tracing-opentelemetry adds attributes after it, and changes none.
        #[allow(unsafe_code)]
        let site = unsafe { &*std::ptr::with_exposed_provenance(address as usize) };
        let thread_name = attributes.drain(..2).nth(1)?.key;
        Some(Self { site, thread_name, thread_id })
    }

    /// The name at its call site.
    pub(super) fn name(&self) -> &'static str {
        self.site.name()
    }

    /// Whether it has each of the [`KEYS`].
    fn present(&self) -> [bool; 6] {
        let (site, is_named) = (self.site, !self.thread_name.as_str().is_empty());
        let (file, module) = (site.file().is_some(), site.module_path().is_some());
        [file, module, site.line().is_some(), true, is_named, true]
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &'static str> {
        KEYS.into_iter().zip(self.present()).filter_map(|(key, present)| present.then_some(key))
    }

    pub(super) fn attributes(&self) -> impl Iterator<Item = KeyValue> {
        let values: [Value; 6] = [
            self.site.file().unwrap_or_default().into(),
            self.site.module_path().unwrap_or_default().into(),
            i64::from(self.site.line().unwrap_or_default()).into(),
            self.thread_id.into(),
            self.thread_name.as_str().to_owned().into(),
            self.site.target().into(),
        ];
        let all = KEYS.into_iter().zip(values).zip(self.present());
        all.filter_map(|((key, value), present)| present.then(|| KeyValue::new(key, value)))
    }

    /// At least what its attributes take in a request.
    pub(super) fn encoded_bytes(&self) -> usize {
        const KEYS_AND_NUMBERS: usize = 160;
        let site = self.site;
        let texts =
            [site.file(), site.module_path(), Some(site.target()), Some(self.thread_name.as_str())];
        KEYS_AND_NUMBERS + texts.into_iter().flatten().map(str::len).sum::<usize>()
    }
}
