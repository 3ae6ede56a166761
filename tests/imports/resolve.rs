//! Follows each path through re-exports and globs to the file that defines its item.

use std::iter::successors;

use crate::circles::Imports;
use crate::modules::{self, Meaning, Module, ModuleId, Sources};

/// Panics if a path leads into the crate and then nowhere, since that could hide a circle.
pub fn imports(sources: &Sources) -> Imports {
    let modules = modules::parse(sources);
    let mut resolver = Resolver { modules: &modules, under_way: Vec::new() };
    let mut imports = Imports::new();
    for (id, module) in modules.iter().enumerate() {
        for path in &module.uses {
            let targets = resolver.path(id, path);
            let starts_here = ["crate", "super", "self"].contains(&&*path[0]) && path.len() > 1;
            assert!(
                !(starts_here && targets.is_empty()),
                "{:?}: cannot find {}",
                module.file,
                path.join("::")
            );
            for target in targets {
                let (Target::Type(home, name) | Target::Value(home, name)) = target else {
                    continue;
                };
                let files = (module.file.clone(), modules[home].file.clone());
                if files.0 != files.1 {
                    imports.entry(files).or_default().insert(name.to_owned());
                }
            }
        }
    }
    imports
}

/// Where a path leads. It can lead to several places: one for each `cfg`, or to both a module and
/// a function of one name.
#[derive(Clone, Copy)]
enum Target<'a> {
    Module(ModuleId),
    Type(ModuleId, &'a str),
    Value(ModuleId, &'a str),
    OtherCrate,
}

struct Resolver<'a> {
    modules: &'a [Module],
    /// The imports that are being followed now. Globs can lead back to where they began.
    under_way: Vec<&'a [String]>,
}

impl<'a> Resolver<'a> {
    /// Where `path` leads when it is written in the module `from`.
    fn path(&mut self, from: ModuleId, path: &'a [String]) -> Vec<Target<'a>> {
        if self.under_way.iter().any(|other| std::ptr::eq(*other, path)) {
            return Vec::new();
        }
        self.under_way.push(path);
        let mut targets = match self.name(from, &path[0], from) {
            found if found.is_empty() => vec![Target::OtherCrate],
            found => found,
        };
        for name in &path[1..] {
            let step = |target| match target {
                Target::Module(module) => match self.name(module, name, from) {
                    found if found.is_empty() => self.defined_by_a_macro(module, name),
                    found => found,
                },
                Target::Value(..) => Vec::new(),
                Target::Type(..) | Target::OtherCrate => vec![target],
            };
            targets = targets.into_iter().flat_map(step).collect();
        }
        self.under_way.pop();
        targets
    }

    /// What `name` means in `module`, as far as the module `viewer` may see.
    fn name(&mut self, module: ModuleId, name: &'a str, viewer: ModuleId) -> Vec<Target<'a>> {
        match name {
            "self" => return vec![Target::Module(module)],
            "super" => return Vec::from_iter(self.modules[module].parent.map(Target::Module)),
            "crate" => return Vec::from_iter(self.ancestors(module).last().map(Target::Module)),
            _ => {}
        }
        let is_inside = self.ancestors(viewer).any(|ancestor| ancestor == module);
        let mut targets = Vec::new();
        for known in &self.modules[module].names {
            match &known.meaning {
                _ if known.name != name || known.is_private && !is_inside => {}
                Meaning::Module(child) => targets.push(Target::Module(*child)),
                Meaning::Type(home) => targets.push(Target::Type(*home, name)),
                Meaning::Value(home) => targets.push(Target::Value(*home, name)),
                Meaning::Import(path) => targets.extend(self.path(module, path)),
            }
        }
        if targets.is_empty() {
            targets = self.through_globs(module, |this, other| this.name(other, name, module));
        }
        targets
    }

    /// The modules that may have defined `name` through a macro, for `module` to hand on.
    fn defined_by_a_macro(&mut self, module: ModuleId, name: &'a str) -> Vec<Target<'a>> {
        if self.modules[module].has_macro_items {
            return vec![Target::Type(module, name)];
        }
        self.through_globs(module, |this, other| this.defined_by_a_macro(other, name))
    }

    fn through_globs(
        &mut self,
        module: ModuleId,
        look_in: impl Fn(&mut Self, ModuleId) -> Vec<Target<'a>>,
    ) -> Vec<Target<'a>> {
        let mut targets = Vec::new();
        for glob in &self.modules[module].globs {
            for target in self.path(module, glob) {
                if let Target::Module(other) = target {
                    self.under_way.push(glob);
                    targets.extend(look_in(self, other));
                    self.under_way.pop();
                }
            }
        }
        targets
    }

    /// The module itself, its parent, and so on up to the crate's root.
    fn ancestors(&self, module: ModuleId) -> impl Iterator<Item = ModuleId> {
        successors(Some(module), |&module| self.modules[module].parent)
    }
}
