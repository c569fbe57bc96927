//! Every link leads somewhere, and every page can be reached from the README.

use std::{fs, path::Path};

use crate::page::{CRATES, Page, workspace};

/// Returns the targets of the page's links and pictures, other than those on the web.
fn links(page: &Page) -> impl Iterator<Item = &str> {
    let targets = page.prose.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
    targets.filter(|target| !target.contains("://"))
}

/// Returns the anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.chars().filter(|&c| c.is_alphanumeric() || c == '-' || c == '_').collect()
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
    let path =
        if file.is_empty() { workspace().join(&page.path) } else { page.directory().join(file) };
    if fragment.is_empty() || !path.exists() {
        return path.exists();
    }
    let target = Page::read(path.to_str().unwrap());
    target.prose.lines().any(|line| line.starts_with('#') && anchor(line) == fragment)
}

#[test]
fn links_lead_to_files_and_headings_that_exist() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in links(&page).filter(|link| !resolves(&page, link)) {
            broken.push(format!("{}: {link}", page.path));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_heading_does_not_resolve() {
    let readme = Page::read("README.md");
    for link in ["#limits", "docs/state.md#keyed-state", "docs/model.svg"] {
        assert!(resolves(&readme, link), "{link}");
    }
    for link in ["#keyed-state", "docs/state.md#limits", "docs/absent.md", "absent.md#limits"] {
        assert!(!resolves(&readme, link), "{link}");
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = Page::read("README.md");
    for page in Page::manual() {
        assert!(links(&readme).any(|link| link == page.path), "{} is not listed", page.path);
    }
}

/// Checks each `docs/NAME.md` in the Rust and Markdown files under `path`.
fn assert_named_pages_exist(path: &Path) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            let path = entry.unwrap().path();
            if !path.ends_with("target") {
                assert_named_pages_exist(&path);
            }
        }
    } else if path.extension().is_some_and(|extension| extension == "rs" || extension == "md") {
        let text = fs::read_to_string(path).unwrap();
        let words = text.split(|c: char| !c.is_alphanumeric() && !"/.-".contains(c));
        for word in words.map(|word| word.trim_end_matches('.')) {
            if word.starts_with("docs/") && word.ends_with(".md") {
                assert!(workspace().join(word).exists(), "{} names {word}", path.display());
            }
        }
    }
}

#[test]
fn the_crates_name_only_pages_that_exist() {
    for name in CRATES {
        assert_named_pages_exist(&workspace().join(name));
    }
}
