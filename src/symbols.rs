//! Names the addresses of an executable or a library, from its file.

#![allow(unsafe_code)]

use std::error::Error;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use memmap2::Mmap;
use object::{Object, ObjectSymbol, SymbolIndex, SymbolKind};

use crate::snapshot::{Function, MAX_FUNCTIONS, MAX_NAME_BYTES};
use crate::sorting::Sorting;

pub(crate) struct Symbols {
    file: Mmap,
    /// Sorted by address. A stripped library lists only what it exports, so an address that lies
    /// past the end of the nearest function is in one that has no name.
    functions: Vec<(Range<u64>, SymbolIndex)>,
    is_stripped: bool,
    lines: Option<addr2line::Loader>,
    pub(crate) build_id: String,
    /// The crates that have a function `main`.
    pub(crate) main_crates: Vec<String>,
}

pub(crate) fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Symbols {
    pub(crate) fn load(path: &Path) -> Result<Self, Box<dyn Error>> {
        // SAFETY: it is only read. A program's code is not rewritten in place while it is in use.
        let file = unsafe { Mmap::map(&File::open(path)?)? };
        let object = object::File::parse(&*file)?;
        let is_stripped = object.symbol_table().is_none();
        let all = if is_stripped { object.dynamic_symbols() } else { object.symbols() };
        let (mut functions, mut main_crates) = (Vec::new(), Vec::new());
        for symbol in all.filter(|it| it.kind() == SymbolKind::Text && it.size() > 0) {
            let start = symbol.address();
            functions.push((start..start.saturating_add(symbol.size()), symbol.index()));
            let main = symbol.name().ok().filter(|name| name.contains("4main")).map(readable);
            let owner = main.as_ref().and_then(|name| name.strip_suffix("::main"));
            main_crates.extend(owner.filter(|it| !it.contains(':')).map(str::to_owned));
        }
        functions.order_by_key(|(code, _)| code.start);
        let has_lines = object.has_debug_symbols();
        let lines = has_lines.then(|| addr2line::Loader::new(path).ok()).flatten();
        let build_id = hexadecimal(object.build_id()?.unwrap_or_default());
        Ok(Self { file, functions, is_stripped, lines, build_id, main_crates })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn is_stripped(&self) -> bool {
        self.is_stripped
    }

    /// See [`StackFrame::functions`](crate::snapshot::StackFrame::functions).
    pub(crate) fn functions_at(&self, offset: u64) -> Vec<Function> {
        let mut all = self.in_line_tables(offset).unwrap_or_default();
        // Line tables may have only the last word of a function's name.
        if let Some(function) = self.symbol_at(offset) {
            let site = all.pop().map(|real| real.site).unwrap_or_default();
            all.push(Function { site, ..function });
        }
        all.drain(..all.len().saturating_sub(MAX_FUNCTIONS));
        all
    }

    fn symbol_at(&self, offset: u64) -> Option<Function> {
        let object = object::File::parse(&*self.file).ok()?;
        let table =
            if self.is_stripped { object.dynamic_symbol_table() } else { object.symbol_table() }?;
        let before = &self.functions[..self.functions.partition_point(|it| it.0.start <= offset)];
        let here = before.iter().rev().take_while(|(code, _)| code.contains(&offset));
        let names = here.filter_map(|&(_, index)| {
            object::ObjectSymbolTable::symbol_by_index(&table, index).ok()?.name().ok()
        });
        let mut names = crate::sorting::distinct(names.map(readable));
        names.order_by_key(String::len);
        // In C they are only aliases, as `free` and `__libc_free` are.
        let twin = names.get(1).filter(|it| it.contains("::")).cloned().unwrap_or_default();
        Some(Function { name: names.into_iter().next()?, twin, site: String::new() })
    }

    fn in_line_tables(&self, offset: u64) -> Option<Vec<Function>> {
        let (mut frames, mut all) = (self.lines.as_ref()?.find_frames(offset).ok()?, Vec::new());
        while let Some(frame) = frames.next().ok()? {
            let site = frame.location.and_then(|at| match at.line {
                Some(line) => Some(format!("{}:{line}", at.file?)),
                None => at.file.map(str::to_owned),
            });
            let mut name = readable(&frame.function?.raw_name().ok()?);
            // Such a last word comes with all its type arguments, which say little and are long.
            name.truncate(
                name.find(['<', ':'])
                    .filter(|&at| at > 0 && name[at..].starts_with('<'))
                    .unwrap_or(name.len()),
            );
            all.push(Function {
                name,
                site: site.filter(|it| it.len() <= 4 * MAX_NAME_BYTES).unwrap_or_default(),
                twin: String::new(),
            });
        }
        Some(all)
    }
}

fn readable(symbol: &str) -> String {
    let mut name = format!("{:#}", rustc_demangle::demangle(symbol));
    if let Some((end, _)) = name.char_indices().find(|&(at, _)| at >= MAX_NAME_BYTES) {
        name.replace_range(end.., "…");
    }
    name
}
