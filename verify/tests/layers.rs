//! Imports run one way: no files import each other in a circle, and the runtime's folders use only
//! those that come before them in the architecture's map.
//!
//! An import counts for the file that defines the item, whatever re-exports it passes through.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{
    Item, UseTree, Visibility,
    visit::{self, Visit},
};

/// A module's path within its crate, or the segments of any other path.
type Segments = Vec<String>;
type Imports = BTreeMap<Segments, BTreeSet<Segments>>;

/// What one file declares and mentions, outside its tests.
#[derive(Default)]
struct Module {
    children: BTreeSet<String>,
    /// What each name of a `use` stands for.
    aliases: BTreeMap<String, Segments>,
    mentions: Vec<Segments>,
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(next) => {
                path.push(next.ident.to_string());
                return self.add_use(path, &next.tree, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_reexport);
                }
                return;
            }
            UseTree::Glob(_) => return,
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if !is_reexport {
            self.mentions.push(path.clone());
        }
        self.aliases.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let is_for_tests = |attribute: &syn::Attribute| {
            let condition = attribute.meta.require_list().map(|list| list.tokens.to_string());
            attribute.path().is_ident("test") || condition.is_ok_and(|it| it == "test")
        };
        match item {
            Item::Mod(module) if module.attrs.iter().any(is_for_tests) => {}
            Item::Fn(function) if function.attrs.iter().any(is_for_tests) => {}
            Item::Mod(module) if module.content.is_none() => {
                self.children.insert(module.ident.to_string());
            }
            Item::Use(import) => {
                let is_reexport = !matches!(import.vis, Visibility::Inherited);
                self.add_use(Vec::new(), &import.tree, is_reexport);
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(name: &str) -> Self {
        let mut this = Self::default();
        this.add(&workspace().join(name).join("src"), Vec::new());
        this
    }

    fn add(&mut self, src: &Path, path: Segments) {
        let base = src.join(path.join("/"));
        let files = [base.join("lib.rs"), base.join("mod.rs"), base.with_extension("rs")];
        let source = files.iter().find_map(|file| fs::read_to_string(file).ok());
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&source.expect("a module has a file")).unwrap());
        for child in &module.children {
            self.add(src, [&path[..], std::slice::from_ref(child)].concat());
        }
        self.0.insert(path, module);
    }

    /// Returns the module that defines the item at `path`, as it is written in the module `from`.
    /// A path that names a module, or an item of another crate, has none.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<Segments> {
        let mut here = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let module = &self.0[&here];
            match segment.as_str() {
                "crate" => here.clear(),
                "self" => {}
                "super" => drop(here.pop()),
                name if module.children.contains(name) => here.push(segment.clone()),
                name => {
                    return match module.aliases.get(name).filter(|alias| alias[0] != name) {
                        Some(alias) => self.resolve(&here, &[alias, &path[index + 1..]].concat()),
                        None => (index > 0).then_some(here),
                    };
                }
            }
        }
        None
    }

    fn imports(&self) -> Imports {
        let imports_of = |(from, module): (&Segments, &Module)| {
            let used = module.mentions.iter().filter_map(|path| self.resolve(from, path));
            (from.clone(), used.filter(|to| to != from).collect())
        };
        self.0.iter().map(imports_of).collect()
    }
}

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Returns each import that is part of a circle.
fn circles(imports: &Imports) -> Vec<String> {
    let reaches = |start: &Segments, goal: &Segments| {
        let mut seen = BTreeSet::new();
        let mut unvisited = vec![start];
        while let Some(next) = unvisited.pop() {
            unvisited.extend(imports[next].iter().filter(|&module| seen.insert(module)));
        }
        seen.contains(goal)
    };
    let mut found = Vec::new();
    for (from, used) in imports {
        for to in used.iter().filter(|to| reaches(to, from)) {
            found.push(format!("{} uses {}", from.join("::"), to.join("::")));
        }
    }
    found
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut found = BTreeMap::new();
    for name in ["ring", "shm", "net", "runtime"] {
        let imports = Crate::read(name).imports();
        assert!(imports.values().filter(|used| !used.is_empty()).count() > imports.len() / 3);
        found.insert(name, circles(&imports));
    }
    assert!(found.values().all(Vec::is_empty), "{found:#?}");
}

#[test]
fn the_runtimes_layers_are_those_of_the_architectures_map() {
    let page = fs::read_to_string(workspace().join("docs/architecture.md")).unwrap();
    let map =
        page.split("\n## ").find(|section| section.starts_with("The runtime's layers")).unwrap();
    let first_cells = map.lines().filter_map(|row| row.strip_prefix("| ")?.split('|').next());
    let layers: Vec<_> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let place = |module: &Segments| {
        let place = layers.iter().position(|layer| layer.trim_end_matches(".rs") == module[0]);
        place.unwrap_or_else(|| panic!("the map lacks {}", module[0]))
    };

    let mut upward = Vec::new();
    for (from, used) in Crate::read("runtime").imports().iter().filter(|(from, _)| !from.is_empty())
    {
        let own_place = place(from);
        for to in used.iter().filter(|to| !to.is_empty() && place(to) > own_place) {
            upward.push(format!("{} uses {}", from.join("::"), to.join("::")));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}
