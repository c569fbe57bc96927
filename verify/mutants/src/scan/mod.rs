//! Finds each way to weaken one file. It reads tokens, so it sees into macros and not into comments
//! or strings.

mod cfg;
#[cfg(test)]
mod tests;

use std::ops::Range;

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};

use crate::Result;

/// The calls that are removed, and the value that each leaves behind.
pub const FENCES: [(&str, &str); 12] = [
    ("fence", "()"),
    ("compiler_fence", "()"),
    // The halves of `ring`'s asymmetric fence.
    ("light", "()"),
    ("light_if_asymmetric", "()"),
    ("heavy", "true"),
    ("membarrier", "true"),
    // Each of these is a fence, and then a wake-up for whoever sleeps.
    ("may_have_waiter", "false"),
    ("ring_unfenced", "()"),
    ("ring", "()"),
    ("ring_everyone", "()"),
    ("ring_for", "()"),
    ("ring_regardless", "()"),
];

const STRONG: [&str; 4] = ["Acquire", "Release", "AcqRel", "SeqCst"];

/// One step of weakening.
#[derive(Debug)]
pub struct Change {
    pub function: String,
    pub what: String,
    pub line: usize,
    bytes: Range<usize>,
    replacement: &'static str,
}

impl Change {
    pub fn apply(&self, text: &str) -> String {
        [&text[..self.bytes.start], self.replacement, &text[self.bytes.end..]].concat()
    }
}

#[derive(Debug, Default)]
pub struct Found {
    pub changes: Vec<Change>,
    /// Modules in files of their own that only tests or models compile.
    pub unshipped_modules: Vec<String>,
}

/// Fails on an ordering that it could not follow, rather than pass over it.
pub fn scan(text: &str) -> Result<Found> {
    let mut found = Found::default();
    found.walk(text.parse::<TokenStream>()?, "", None)?;
    Ok(found)
}

impl Found {
    /// `call` names the function that these tokens are the arguments of.
    fn walk(&mut self, stream: TokenStream, function: &str, call: Option<&str>) -> Result<()> {
        let tokens = Vec::from_iter(stream);
        let (mut next, mut declared) = (0, None);
        while let [token, after @ ..] = &tokens[next..] {
            let before = &tokens[..next];
            next += 1;
            if let Some(item) = cfg::unshipped_item(token, after) {
                if let [.., keyword, name, end] = item
                    && is(keyword, "mod")
                    && is(end, ";")
                {
                    self.unshipped_modules.push(name.to_string());
                }
                next += item.len();
            } else if is(token, "use") && after.first().is_some_and(|next| !is(next, "<")) {
                let import = after.split(|token| is(token, ";")).next().unwrap_or_default();
                check_import(import)?;
                next += import.len();
            } else if let (true, [TokenTree::Ident(name), ..]) = (is(token, "fn"), after) {
                declared = Some(name.to_string());
                next += 1;
            } else if let TokenTree::Group(group) = token {
                let callee = callee(before, group);
                self.remove_fence(function, callee.as_deref(), before, group);
                let body = declared.take_if(|_| group.delimiter() == Delimiter::Brace);
                self.walk(group.stream(), body.as_deref().unwrap_or(function), callee.as_deref())?;
            } else if is_uncalled_fence(before, token, after) {
                return Err(hidden(token).into());
            } else if let [.., kind, _, colon] = before
                && is(kind, "Ordering")
                && is(colon, ":")
                && STRONG.iter().any(|strong| is(token, strong))
            {
                let call = call.ok_or_else(|| hidden(token))?;
                let is_second = before.iter().filter(|token| is(token, "Ordering")).count() > 1;
                for weaker in weaker(call, is_second, &token.to_string()) {
                    let what = format!("{call} {token} to {weaker}");
                    self.add(function, what, token.span(), token.span(), weaker);
                }
            }
        }
        Ok(())
    }

    fn remove_fence(
        &mut self,
        function: &str,
        callee: Option<&str>,
        mut before: &[TokenTree],
        arguments: &Group,
    ) {
        let Some((name, value)) = FENCES.iter().find(|(name, _)| Some(*name) == callee) else {
            return;
        };
        // Back over the path or the receiver, so that the last of `before` starts the call.
        loop {
            before = match before {
                [.., TokenTree::Ident(_), dot, _] if is(dot, ".") => &before[..before.len() - 2],
                [.., TokenTree::Ident(_), one, two, _] if is(one, ":") && is(two, ":") => {
                    &before[..before.len() - 3]
                }
                _ => break,
            };
        }
        let start = before.last().expect("a call has a name").span();
        self.add(function, format!("{name} removed"), start, arguments.span(), value);
    }

    fn add(&mut self, function: &str, what: String, from: Span, to: Span, new: &'static str) {
        let (line, bytes) = (from.start().line, from.byte_range().start..to.byte_range().end);
        self.changes.push(Change {
            function: function.into(),
            what,
            line,
            bytes,
            replacement: new,
        });
    }
}

/// Whether `token` is this word or this mark.
fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(word) => word == text,
        TokenTree::Punct(mark) => text.chars().eq([mark.as_char()]),
        _ => false,
    }
}

fn callee(before: &[TokenTree], group: &Group) -> Option<String> {
    match before {
        _ if group.delimiter() != Delimiter::Parenthesis => None,
        [.., keyword, _] if is(keyword, "fn") => None,
        [.., TokenTree::Ident(name)] => Some(name.to_string()),
        _ => None,
    }
}

/// Whether `token` ends a path to a fence that is passed as a value.
fn is_uncalled_fence(before: &[TokenTree], token: &TokenTree, after: &[TokenTree]) -> bool {
    matches!(before, [.., one, two] if is(one, ":") && is(two, ":"))
        && FENCES.iter().any(|(name, _)| is(token, name))
        && after.first().is_none_or(|next| is(next, ",") || is(next, ";"))
}

/// The orderings one step below `ordering` that `call` accepts. One that it did not would panic,
/// and pass for caught. The second ordering of a call is that of a failed exchange, which is a load.
fn weaker(call: &str, is_second: bool, ordering: &str) -> &'static [&'static str] {
    match ordering {
        "SeqCst" if call == "load" || is_second => &["Acquire"],
        "SeqCst" if call == "store" => &["Release"],
        "SeqCst" => &["AcqRel"],
        "AcqRel" => &["Acquire", "Release"],
        _ if call.ends_with("fence") => &[],
        _ => &["Relaxed"],
    }
}

/// Refuses an import that lets an ordering or a fence go by another name.
fn check_import(import: &[TokenTree]) -> Result<()> {
    let text = TokenStream::from_iter(import.iter().cloned()).to_string();
    let words = Vec::from_iter(text.split([' ', ':', ',', '{', '}']).filter(|it| !it.is_empty()));
    let hides = |pair: &[&str]| match *pair {
        ["Ordering", "*" | "as"] | ["fence" | "compiler_fence", "as"] => true,
        [_, word] => STRONG.contains(&word) && words.contains(&"Ordering"),
        _ => false,
    };
    if words.windows(2).any(hides) { Err(hidden(&import[0]).into()) } else { Ok(()) }
}

fn hidden(token: &TokenTree) -> String {
    let line = token.span().start().line;
    format!(
        "line {line}: write each ordering and fence by its own name, in the call that it is for"
    )
}
