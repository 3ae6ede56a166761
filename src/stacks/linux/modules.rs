//! The executable and the libraries that are loaded: their unwind tables and their symbols.
//!
//! They are found through `/proc`, and never by asking the loader. Its lock would be left held in a
//! child that is forked meanwhile, and another profiler's signal handler may want it.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::cell::OnceCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::path::{Path, PathBuf};

use hashbrown::HashMap;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use super::memory::{self, Fingerprint};
use super::proc;
use super::unwind_table::{self, Rule, Section, UnwindTable};
use crate::snapshot::{SharedFrame, StackFrame};
use crate::symbols::{Symbols, hexadecimal};

/// The start of a module has its headers and its build id.
const HEAD_BYTES: usize = 2048;
/// A library whose unwind table is larger is not unwound through.
const MAX_TABLE_BYTES: u64 = 16 << 20;
/// Past so many addresses, a module forgets what it has worked out for each.
const MAX_REMEMBERED: usize = 4096;
const MAX_MODULES: usize = 64;

pub(super) struct Modules {
    all: Vec<Module>,
    /// Whether any of them has read its file since this was last taken.
    pub(super) has_read_a_file: bool,
}

struct Module {
    /// Its build id, or without one, all of its head.
    fingerprint: Fingerprint,
    /// What is added to an address in its file, to get that in memory.
    bias: u64,
    code: Vec<Range<u64>>,
    /// Whether it has this very code, and so cannot be unloaded.
    is_ours: bool,
    path: PathBuf,
    build_id: String,
    table: Option<UnwindTable>,
    symbols: OnceCell<Option<Symbols>>,
    rules: HashMap<u64, Rule>,
    frames: HashMap<u64, SharedFrame>,
}

impl Modules {
    /// It knows the C library, which has the outermost frame of every stack.
    pub(super) fn new() -> Self {
        let mut modules = Self { all: Vec::new(), has_read_a_file: false };
        modules.rule(libc::getpid as *const () as u64);
        modules
    }

    /// Of those that could be unloaded.
    pub(super) fn fingerprints(&self) -> Vec<Fingerprint> {
        self.all.iter().filter(|it| !it.is_ours).map(|it| it.fingerprint.clone()).collect()
    }

    fn known(&mut self, address: u64) -> Option<&mut Module> {
        self.all.iter_mut().find(|it| it.has(address))
    }

    /// `None` if no module that has been met so far has code at this address.
    pub(super) fn known_rule(&mut self, address: u64) -> Option<Rule> {
        let Module { table, rules, .. } = self.known(address)?;
        let find = || table.as_ref().and_then(|table| table.rule(address)).unwrap_or(Rule::Missing);
        Some(*remembered(rules, address, find))
    }

    /// `None` if no module has code at this address.
    pub(super) fn rule(&mut self, address: u64) -> Option<Rule> {
        if self.known(address).is_none() {
            let module = Module::around(address).filter(|it| it.has(address))?;
            self.all.truncate(MAX_MODULES - 1);
            self.all.push(module);
        }
        self.known_rule(address)
    }

    /// Whether each module with any of these addresses was there when these fingerprints were copied.
    /// That is not so of one that has only just been met. One that has been replaced is forgotten.
    pub(super) fn confirm(&mut self, addresses: &[u64], copied: &[Fingerprint]) -> bool {
        let mut are_all_confirmed = true;
        self.all.retain(|module| {
            let is_used = !module.is_ours && addresses.iter().any(|&it| module.has(it));
            are_all_confirmed &= !is_used || copied.contains(&module.fingerprint);
            let (address, bytes) = &module.fingerprint;
            let is_there = || memory::read_all(*address, bytes.len()).as_ref() == Some(bytes);
            copied.contains(&module.fingerprint) || module.is_ours || is_there()
        });
        are_all_confirmed
    }

    pub(super) fn frame(&mut self, address: u64) -> Option<SharedFrame> {
        let module = self.all.iter_mut().find(|it| it.has(address))?;
        let Module { bias, path, build_id, symbols, frames, .. } = module;
        let name = || {
            self.has_read_a_file = true;
            let offset = address.wrapping_sub(*bias);
            let symbols = symbols.get_or_init(|| load_symbols(path, build_id)).as_ref();
            let functions = symbols.map(|it| it.functions_at(offset)).unwrap_or_default();
            let module = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            // Without a build id, only the names tell one build's frame from another's.
            let names = Vec::from_iter(functions.iter().map(|it| &it.name));
            let hash = BuildHasherDefault::<DefaultHasher>::new();
            let id = hash.hash_one((&module, &build_id, offset, names)) >> 11;
            SharedFrame(
                StackFrame { id, module, build_id: build_id.clone(), offset, functions }.into(),
            )
        };
        Some(remembered(frames, address, name).clone())
    }

    pub(super) fn main_crates(&self) -> impl Iterator<Item = &String> {
        let loaded = self.all.iter().filter_map(|it| it.symbols.get()?.as_ref());
        loaded.flat_map(|it| &it.main_crates)
    }
}

fn remembered<T>(all: &mut HashMap<u64, T>, address: u64, find: impl FnOnce() -> T) -> &T {
    if all.len() >= MAX_REMEMBERED {
        all.clear();
    }
    all.entry(address).or_insert_with(find)
}

/// `None` unless the file is still the one that was loaded. The executable always is, in `/proc`.
fn load_symbols(path: &Path, build_id: &str) -> Option<Symbols> {
    let executable = Path::new("/proc/self/exe");
    let is_executable = executable.read_link().is_ok_and(|it| it == path);
    let symbols = Symbols::load(if is_executable { executable } else { path }).ok()?;
    (symbols.build_id == build_id || build_id.is_empty()).then_some(symbols)
}

impl Module {
    fn has(&self, address: u64) -> bool {
        self.code.iter().any(|code| code.contains(&address))
    }

    fn around(address: u64) -> Option<Self> {
        let (start, path) = first_mapping(&proc::mappings()?, address)?;
        let head = memory::read_all(start, HEAD_BYTES)?;
        let segments = FileHeader64::<LE>::parse(&*head).ok()?.program_headers(LE, &*head).ok()?;
        let of_kind = |kind| segments.iter().filter(move |it| it.p_type(LE) == kind);
        let first = of_kind(elf::PT_LOAD).next()?;
        let bias = start.wrapping_sub(first.p_vaddr(LE).wrapping_sub(first.p_offset(LE)));
        let in_memory = |it: &elf::ProgramHeader64<LE>| {
            let start = it.p_vaddr(LE).wrapping_add(bias);
            start..start.saturating_add(it.p_filesz(LE))
        };
        let is_code = |it: &&elf::ProgramHeader64<LE>| it.p_flags(LE).contains(elf::PF_X);
        let code = Vec::from_iter(of_kind(elf::PT_LOAD).filter(is_code).map(in_memory));
        let is_ours = code.iter().any(|it| it.contains(&(Self::around as *const () as u64)));

        let table = of_kind(elf::PT_GNU_EH_FRAME).next().and_then(|index| {
            let index = section(in_memory(index), is_ours)?;
            let start = unwind_table::address_of_entries(&index)?;
            let segment = of_kind(elf::PT_LOAD).map(in_memory).find(|it| it.contains(&start))?;
            Some(UnwindTable { index, entries: section(start..segment.end, is_ours)? })
        });
        let build_id = segments.iter().find_map(|segment| {
            let notes = segment.notes(LE, &*head).ok()??;
            let mut notes = notes.map_while(Result::ok).filter(|it| it.name() == elf::ELF_NOTE_GNU);
            Some(notes.find(|it| it.n_type(LE) == elf::NT_GNU_BUILD_ID)?.desc())
        });
        let unique = build_id.unwrap_or(&head);
        let fingerprint =
            (start + (unique.as_ptr().addr() - head.as_ptr().addr()) as u64, unique.to_vec());
        let (build_id, (symbols, rules, frames)) =
            (hexadecimal(build_id.unwrap_or_default()), Default::default());
        Some(Self {
            fingerprint,
            bias,
            code,
            is_ours,
            path,
            build_id,
            table,
            symbols,
            rules,
            frames,
        })
    }
}

/// That of a library is copied, since `dlclose` may free it at any moment.
fn section(range: Range<u64>, is_ours: bool) -> Option<Section> {
    let len = crate::record::length(&range);
    let bytes = match is_ours {
        // SAFETY: it is a read-only segment of the module that has this code, which stays loaded.
        true => Cow::Borrowed(unsafe {
            std::slice::from_raw_parts(range.start as *const u8, len as usize)
        }),
        false if len <= MAX_TABLE_BYTES => memory::read_all(range.start, len as usize)?.into(),
        false => return None,
    };
    Some((range.start, bytes))
}

/// Where the file that is mapped at this address begins, and its path.
fn first_mapping(maps: &str, address: u64) -> Option<(u64, PathBuf)> {
    let number = |text| u64::from_str_radix(text, 16).ok();
    let mut first = None;
    for line in maps.lines() {
        let mut fields = line.splitn(6, ' ');
        let ((start, end), offset) = (fields.next()?.split_once('-')?, number(fields.nth(1)?)?);
        let path = fields.nth(2).unwrap_or_default().trim_start();
        if offset == 0 && !path.is_empty() {
            first = Some((number(start)?, path));
        }
        if (number(start)?..number(end)?).contains(&address) {
            return first.filter(|it| it.1 == path).map(|(start, path)| (start, path.into()));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_leads_to_the_start_of_its_file() {
        let maps = "1000-2000 r--p 00000000 fe:00 7      /opt/my shop\n\
                    2000-3000 rw-p 00000000 00:00 0 \n\
                    3000-4000 r-xp 00002000 fe:00 7      /opt/my shop\n\
                    5000-6000 r-xp 00000000 00:00 0      [vdso]\n";
        let found = [0x3800, 0x5000, 0x2800, 0x4800].map(|address| first_mapping(maps, address));
        let (shop, vdso) = ((0x1000, "/opt/my shop".into()), (0x5000, "[vdso]".into()));
        assert_eq!(found, [Some(shop), Some(vdso), None, None]);
    }
}
