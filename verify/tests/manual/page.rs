//! Reads the Markdown pages, and tells their prose from their code.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub const CRATES: [&str; 4] = ["ring", "shm", "net", "runtime"];

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub struct Page {
    /// The path within the workspace.
    pub path: String,
    /// The lines outside code blocks.
    pub prose: String,
    blocks: Vec<Block>,
}

struct Block {
    language: String,
    code: String,
}

impl Page {
    pub fn read(path: &str) -> Self {
        let text = fs::read_to_string(workspace().join(path)).unwrap();
        let mut page = Self { path: path.to_owned(), prose: String::new(), blocks: Vec::new() };
        let mut open_block: Option<Block> = None;
        for line in text.split_inclusive('\n') {
            match (line.strip_prefix("```"), &mut open_block) {
                (Some(info), None) => {
                    // Rustdoc takes a block with no language for Rust.
                    let language = info.trim().split(',').next().filter(|name| !name.is_empty());
                    let language = language.unwrap_or("rust").to_owned();
                    open_block = Some(Block { language, code: String::new() });
                }
                (Some(_), Some(_)) => page.blocks.extend(open_block.take()),
                (None, Some(block)) => block.code.push_str(line),
                (None, None) => page.prose.push_str(line),
            }
        }
        assert!(open_block.is_none(), "{path} ends inside a code block");
        page
    }

    /// Returns the pages in `docs`.
    pub fn manual() -> Vec<Self> {
        let files = fs::read_dir(workspace().join("docs")).unwrap();
        let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        let names = names.filter(|name| name.ends_with(".md"));
        names.map(|name| Self::read(&format!("docs/{name}"))).collect()
    }

    /// Returns the pages in `docs`, and the READMEs.
    pub fn all() -> Vec<Self> {
        let mut pages = Self::manual();
        pages.push(Self::read("README.md"));
        pages.extend(CRATES.map(|name| Self::read(&format!("{name}/README.md"))));
        pages
    }

    pub fn directory(&self) -> PathBuf {
        workspace().join(&self.path).parent().unwrap().to_owned()
    }

    /// Returns the code blocks in this language.
    pub fn code(&self, language: &str) -> impl Iterator<Item = &str> {
        let blocks = self.blocks.iter().filter(move |block| block.language == language);
        blocks.map(|block| block.code.as_str())
    }

    /// Returns each piece of the prose that stands between backticks.
    pub fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    /// Returns the lines of the section with this title, up to the next heading.
    pub fn section(&self, title: &str) -> impl Iterator<Item = &str> {
        let (_, rest) = self.prose.split_once(&format!("# {title}\n")).expect("no such section");
        rest.lines().take_while(|line| !line.starts_with('#'))
    }
}
