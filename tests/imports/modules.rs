//! Parses source files into modules: the names that each one has, and the paths that it uses.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ImplItem, Item, Lit, Meta, Token, UseTree, Visibility};

/// Each file's text, by its path below `src/`.
pub type Sources = BTreeMap<PathBuf, String>;

/// A path in the source, such as `super::Store`, split at each `::`.
pub type ItemPath = Vec<String>;

/// A position in the list that [`parse`] returns.
pub type ModuleId = usize;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    pub parent: Option<ModuleId>,
    pub names: Vec<Name>,
    /// The modules that it imports with `*`.
    pub globs: Vec<ItemPath>,
    /// The paths in its code and in its private `use` lines.
    pub uses: Vec<ItemPath>,
    /// Whether it calls a macro that may define items, whose names we cannot see.
    pub has_macro_items: bool,
}

pub struct Name {
    pub name: String,
    pub is_private: bool,
    pub meaning: Meaning,
}

/// What a name stands for. An item comes with the module that defines it.
pub enum Meaning {
    Module(ModuleId),
    /// A type or a trait, after which a path may go on, as in `Store::new`.
    Type(ModuleId),
    /// A function, constant, static or macro, at which a path must end.
    Value(ModuleId),
    Import(ItemPath),
}

/// The modules of the library and of each binary.
pub fn parse(sources: &Sources) -> Vec<Module> {
    let mut modules = Vec::new();
    let is_root = |file: &&PathBuf| {
        *file == Path::new("lib.rs")
            || file.ends_with("main.rs")
            || file.parent() == Some(Path::new("bin"))
    };
    for file in sources.keys().filter(is_root) {
        let root = modules.len();
        modules.push(Module { file: file.clone(), ..Module::default() });
        let folder = file.parent().unwrap().to_owned();
        Parser { sources, modules: &mut modules, root, current: root, folder }.read_file();
    }
    modules
}

struct Parser<'a> {
    sources: &'a Sources,
    modules: &'a mut Vec<Module>,
    root: ModuleId,
    current: ModuleId,
    /// Where the files of the current module's children are.
    folder: PathBuf,
}

impl Parser<'_> {
    fn module(&mut self) -> &mut Module {
        &mut self.modules[self.current]
    }

    fn read_file(&mut self) {
        let file = &self.modules[self.current].file;
        let text = self.sources.get(file).unwrap_or_else(|| panic!("there is no {file:?}"));
        let parsed = syn::parse_file(text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        if !is_for_tests(&parsed.attrs) {
            self.visit_file(&parsed);
        }
    }

    fn define(&mut self, name: &syn::Ident, visibility: &Visibility, meaning: Meaning) {
        let is_private = matches!(visibility, Visibility::Inherited);
        self.module().names.push(Name { name: name.to_string(), is_private, meaning });
    }

    fn read_module(&mut self, item: &syn::ItemMod) {
        let (parent, child) = (self.current, self.modules.len());
        self.define(&item.ident, &item.vis, Meaning::Module(child));

        let folder = self.folder.join(item.ident.to_string());
        let parents_file = self.module().file.clone();
        let file = match path_attribute(&item.attrs) {
            _ if item.content.is_some() => parents_file,
            Some(path) => parents_file.with_file_name(path),
            None if self.sources.contains_key(&folder.join("mod.rs")) => folder.join("mod.rs"),
            None => folder.with_extension("rs"),
        };
        self.modules.push(Module { file, parent: Some(parent), ..Module::default() });

        let mut parser = Parser { modules: self.modules, current: child, folder, ..*self };
        match &item.content {
            Some((_, items)) => items.iter().for_each(|item| parser.visit_item(item)),
            None => parser.read_file(),
        }
    }

    fn read_use(&mut self, tree: &UseTree, mut path: ItemPath, visibility: &Visibility) {
        let (last, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.read_use(&step.tree, path, visibility);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|t| self.read_use(t, path.clone(), visibility));
            }
            UseTree::Glob(_) => return self.module().globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        let name = if name == "self" { path.last().unwrap().clone() } else { name.to_string() };
        let is_private = matches!(visibility, Visibility::Inherited);
        if is_private {
            self.module().uses.push(path.clone());
        }
        self.module().names.push(Name { name, is_private, meaning: Meaning::Import(path) });
    }

    fn read_macro_item(&mut self, item: &syn::ItemMacro) {
        let Some(name) = &item.ident else {
            self.module().has_macro_items = true;
            return self.visit_macro(&item.mac);
        };
        if item.attrs.iter().any(|attribute| attribute.path().is_ident("macro_export")) {
            // It is known at the crate's root, and its body becomes code of whoever calls it.
            let (name, meaning) = (name.to_string(), Meaning::Value(self.current));
            self.modules[self.root].names.push(Name { name, is_private: false, meaning });
        } else {
            self.define(name, &Visibility::Inherited, Meaning::Value(self.current));
            self.visit_macro(&item.mac);
        }
    }

    /// Finds paths among a macro's arguments, which have no grammar that we could parse.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let mut paths: Vec<ItemPath> = Vec::new();
        let mut punctuation = String::new();
        let mut in_path = false;
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => {
                    punctuation.push(mark.as_char());
                    continue;
                }
                TokenTree::Ident(word) => {
                    let is_field = punctuation.ends_with('.') && !punctuation.ends_with("..");
                    match paths.last_mut() {
                        Some(path) if in_path && punctuation == "::" => path.push(word.to_string()),
                        _ if is_field => {}
                        _ => paths.push(vec![word.to_string()]),
                    }
                    in_path = !is_field;
                }
                TokenTree::Group(group) => {
                    self.read_tokens(group.stream());
                    in_path = false;
                }
                TokenTree::Literal(_) => in_path = false,
            }
            punctuation.clear();
        }
        self.module().uses.extend(paths);
    }
}

impl Visit<'_> for Parser<'_> {
    fn visit_item(&mut self, item: &Item) {
        if is_for_tests(attributes(item)) {
            return;
        }
        let here = self.current;
        match item {
            Item::Mod(item) => return self.read_module(item),
            Item::Use(item) => return self.read_use(&item.tree, Vec::new(), &item.vis),
            Item::Macro(item) => return self.read_macro_item(item),
            Item::Const(item) => self.define(&item.ident, &item.vis, Meaning::Value(here)),
            Item::Fn(item) => self.define(&item.sig.ident, &item.vis, Meaning::Value(here)),
            Item::Static(item) => self.define(&item.ident, &item.vis, Meaning::Value(here)),
            Item::Enum(item) => self.define(&item.ident, &item.vis, Meaning::Type(here)),
            Item::Struct(item) => self.define(&item.ident, &item.vis, Meaning::Type(here)),
            Item::Trait(item) => self.define(&item.ident, &item.vis, Meaning::Type(here)),
            Item::Type(item) => self.define(&item.ident, &item.vis, Meaning::Type(here)),
            Item::Union(item) => self.define(&item.ident, &item.vis, Meaning::Type(here)),
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        match item {
            ImplItem::Const(item) if is_for_tests(&item.attrs) => {}
            ImplItem::Fn(item) if is_for_tests(&item.attrs) => {}
            _ => visit::visit_impl_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.module().uses.push(path.segments.iter().map(|s| s.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.read_tokens(call.tokens.clone());
    }

    /// Serde names functions and types in strings, as in `with = "super::stored"`.
    fn visit_attribute(&mut self, attribute: &Attribute) {
        if !attribute.path().is_ident("serde") {
            return;
        }
        for argument in arguments(&attribute.meta) {
            let is_a_name = ["rename", "alias"].iter().any(|key| argument.path().is_ident(key));
            if let Some(Ok(path)) = text_of(&argument).filter(|_| !is_a_name).map(|t| t.parse()) {
                self.visit_path(&path);
            }
        }
    }

    /// `pub(in crate::x)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

/// Whether these attributes leave the code out of every build but that of the unit tests.
fn is_for_tests(attributes: &[Attribute]) -> bool {
    fn needs_test(condition: &Meta) -> bool {
        let needs_all = ["cfg", "all"].iter().any(|word| condition.path().is_ident(word));
        condition.path().is_ident("test")
            || needs_all && arguments(condition).any(|c| needs_test(&c))
    }
    attributes.iter().any(|attribute| needs_test(&attribute.meta))
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    text_of(&attribute.meta).map(syn::LitStr::value)
}

/// The `a` and `b` of `name(a, b)`.
fn arguments(meta: &Meta) -> impl Iterator<Item = Meta> + use<> {
    let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
    meta.require_list().and_then(|list| list.parse_args_with(parser)).into_iter().flatten()
}

/// The string of `name = "string"`.
fn text_of(meta: &Meta) -> Option<&syn::LitStr> {
    match &meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text),
        _ => None,
    }
}
