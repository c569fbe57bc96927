//! Tells the code that no shipped build compiles. In doubt, code counts as shipped.

use proc_macro2::{Delimiter, TokenTree};

use super::is;

/// If `token` opens a `cfg` that is off in every shipped build: the rest of it, and its item.
pub(super) fn unshipped_item<'a>(
    token: &TokenTree,
    after: &'a [TokenTree],
) -> Option<&'a [TokenTree]> {
    let (true, [TokenTree::Group(attribute), ..]) = (is(token, "#"), after) else { return None };
    if holds(&Vec::from_iter(attribute.stream())) != Some(false) {
        return None;
    }
    // A comma ends a field or an arm, but may stand among the generics of an item.
    let mut is_item = false;
    let end = after.iter().position(|token| {
        is_item |= ["fn", "impl"].iter().any(|keyword| is(token, keyword));
        let is_body = matches!(token, TokenTree::Group(it) if it.delimiter() == Delimiter::Brace);
        is_body || is(token, ";") || !is_item && is(token, ",")
    });
    Some(end.map_or(after, |end| &after[..=end]))
}

/// The value of an attribute in shipped builds, or `None` if it is no `cfg` or they differ.
fn holds(attribute: &[TokenTree]) -> Option<bool> {
    attribute.first().filter(|name| is(name, "cfg")).and_then(|_| value(attribute))
}

fn value(predicate: &[TokenTree]) -> Option<bool> {
    match predicate {
        [name] => {
            ["test", "doctest", "eyewall_loom"].iter().any(|it| is(name, it)).then_some(false)
        }
        [operator, TokenTree::Group(operands)] => {
            let operands = Vec::from_iter(operands.stream());
            let operands = operands.split(|token| is(token, ",")).filter(|it| !it.is_empty());
            let values = Vec::from_iter(operands.map(value));
            let decisive = is(operator, "any");
            let value = if values.contains(&Some(decisive)) {
                decisive
            } else if values.contains(&None) {
                return None;
            } else {
                !decisive
            };
            Some(value != is(operator, "not"))
        }
        _ => None,
    }
}
