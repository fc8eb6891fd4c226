//! Finds where a Rust file's modules, functions and closures begin and end.
//!
//! It goes by tokens and not by a syntax tree, so that it also sees what is inside a macro's call.

use std::{cmp::Reverse, ops::RangeInclusive};

use proc_macro2::{Delimiter, LineColumn, TokenStream, TokenTree};

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub line: u32,
    pub column: u32,
}

pub(super) struct SourceScope {
    pub kind: ScopeKind,
    /// Where a reader would say that it begins.
    pub start: Position,
    /// Where its code may be placed. What an attribute adds is at that attribute, and the return
    /// is just after the last token.
    extent: RangeInclusive<Position>,
}

#[derive(PartialEq)]
pub(super) enum ScopeKind {
    /// A module or a trait.
    Namespace(String),
    Impl {
        self_type: String,
        trait_name: Option<String>,
    },
    Function(String),
    /// That of an async function.
    AsyncBody,
    AsyncBlock,
    Closure,
}

impl Position {
    fn of(LineColumn { line, column }: LineColumn) -> Self {
        Self { line: line as u32, column: column as u32 + 1 }
    }
}

impl SourceScope {
    fn new(kind: ScopeKind, start: &TokenTree, [first, last]: [&TokenTree; 2]) -> Self {
        let extent = Position::of(first.span().start())..=Position::of(last.span().end());
        Self { kind, start: Position::of(start.span().start()), extent }
    }

    pub fn contains(&self, position: Position) -> bool {
        self.extent.contains(&position)
    }
}

/// A scope comes before those that are inside it. A text that is not Rust gives nothing.
pub(super) fn find(text: &str) -> Option<Vec<SourceScope>> {
    let scopes = text.parse().ok().map(scopes_of);
    // The lexer would otherwise keep every text that it has read.
    proc_macro2::extra::invalidate_current_thread_spans();
    scopes
}

fn scopes_of(file: TokenStream) -> Vec<SourceScope> {
    let mut scopes = Vec::new();
    let mut streams = vec![file];
    while let Some(stream) = streams.pop() {
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut index = 0;
        while index < tokens.len() {
            let (before, rest) = tokens.split_at(index);
            index += add_scopes(before, rest, &mut scopes).unwrap_or(1);
        }
        streams.extend(tokens.into_iter().filter_map(|token| match token {
            TokenTree::Group(group) => Some(group.stream()),
            _ => None,
        }));
    }
    scopes.sort_by_key(|scope| (*scope.extent.start(), Reverse(*scope.extent.end())));
    scopes
}

/// Adds the scopes that begin with the first of `tokens`, and returns the length of their header.
fn add_scopes(
    before: &[TokenTree],
    tokens: &[TokenTree],
    scopes: &mut Vec<SourceScope>,
) -> Option<usize> {
    let (first, rest) = tokens.split_first()?;
    if is_mark(first, '|') && begins_expression(before) {
        let header_len = 2 + rest.iter().position(|token| is_mark(token, '|'))?;
        let start = before.last().filter(|token| is_word(token, "move")).unwrap_or(first);
        let last = last_of_expression(&tokens[header_len..])?;
        scopes.push(SourceScope::new(ScopeKind::Closure, start, [start, last]));
        return Some(header_len);
    }
    let TokenTree::Ident(keyword) = first else { return None };
    let kind = match (keyword.to_string().as_str(), rest) {
        ("mod" | "trait", [TokenTree::Ident(name), ..]) => ScopeKind::Namespace(plain_name(name)),
        ("fn", [TokenTree::Ident(name), ..]) => ScopeKind::Function(plain_name(name)),
        ("impl", _) if begins_item(before) => impl_of(rest),
        ("async", [block, ..]) if is_block(block) => ScopeKind::AsyncBlock,
        ("async", [word, block, ..]) if is_word(word, "move") && is_block(block) => {
            ScopeKind::AsyncBlock
        }
        _ => return None,
    };
    let header_len = tokens.iter().position(|token| is_block(token) || is_mark(token, ';'))?;
    let body = &tokens[header_len];
    let is_function = matches!(kind, ScopeKind::Function(_));
    let prefix = if is_function { attributes_and_qualifiers(before) } else { &[] };
    let extent = [prefix.first().unwrap_or(first), body];
    scopes.push(SourceScope::new(kind, first, extent));
    if prefix.iter().any(|token| is_word(token, "async")) {
        scopes.push(SourceScope::new(ScopeKind::AsyncBody, body, extent));
    }
    Some(header_len)
}

fn plain_name(name: &proc_macro2::Ident) -> String {
    name.to_string().trim_start_matches("r#").into()
}

/// `tokens` follow the word `impl`.
fn impl_of(tokens: &[TokenTree]) -> ScopeKind {
    let is_end = |token: &TokenTree| is_block(token) || is_word(token, "where");
    let header = tokens[angle_brackets_len(tokens)..].split(is_end).next().unwrap_or_default();
    match header.iter().position(|token| is_word(token, "for")) {
        Some(at) => ScopeKind::Impl {
            self_type: text_of(&header[at + 1..]),
            trait_name: Some(text_of(&header[..at])),
        },
        None => ScopeKind::Impl { self_type: text_of(header), trait_name: None },
    }
}

/// It has a space only between two words. Groups are left out, however deep they are.
fn text_of(tokens: &[TokenTree]) -> String {
    let mut text = String::new();
    for token in tokens {
        match token {
            TokenTree::Group(_) => text.push_str("(..)"),
            TokenTree::Ident(word) if text.ends_with(char::is_alphanumeric) => {
                text = format!("{text} {word}");
            }
            _ => text.push_str(&token.to_string()),
        }
    }
    text
}

/// How many tokens the `<…>` at the start takes, which is none if there is no such.
fn angle_brackets_len(tokens: &[TokenTree]) -> usize {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate() {
        if is_mark(token, '<') {
            depth += 1;
        } else if depth == 0 {
            return 0;
        } else if is_mark(token, '>') && !is_mark(&tokens[index - 1], '-') {
            depth -= 1;
        }
        if depth == 0 {
            return index + 1;
        }
    }
    0
}

/// The last token of the expression that `tokens` begin with.
fn last_of_expression(tokens: &[TokenTree]) -> Option<&TokenTree> {
    let mut len = 0;
    while let Some(token) = tokens.get(len)
        && !is_mark(token, ',')
        && !is_mark(token, ';')
    {
        len += 1;
        // A comma between type arguments does not end it.
        if is_mark(token, ':') {
            len += angle_brackets_len(&tokens[len..]);
        }
    }
    tokens[..len].last()
}

/// Elsewhere `|` is an operator.
fn begins_expression(before: &[TokenTree]) -> bool {
    match before.last() {
        None => true,
        Some(TokenTree::Punct(mark)) => "=,;:&>".contains(mark.as_char()),
        Some(token) => ["move", "return", "async", "mut"].iter().any(|word| is_word(token, word)),
    }
}

/// Elsewhere `impl` begins a type.
fn begins_item(before: &[TokenTree]) -> bool {
    before.last().is_none_or(|token| {
        matches!(token, TokenTree::Group(_)) || is_mark(token, ';') || is_word(token, "unsafe")
    })
}

/// Those of the item that comes after `before`.
fn attributes_and_qualifiers(before: &[TokenTree]) -> &[TokenTree] {
    let last_end = before.iter().rposition(|token| is_block(token) || is_mark(token, ';'));
    &before[last_end.map_or(0, |index| index + 1)..]
}

fn is_block(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(name) if name == word)
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}
