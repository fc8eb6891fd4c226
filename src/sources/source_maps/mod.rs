//! Gives the functions of bundled or compiled JavaScript the names and places that they have in its source.

mod finder;

use std::sync::Arc;

use foldhash::HashMap;
use oxc_sourcemap::{SourceMap, Token};

use self::finder::{Finder, ScriptLocation};
use crate::model::{Frame, FrameId};

/// Further scripts keep their own names. A large bundle's map takes tens of megabytes.
const MAX_MAPS: usize = 4096;
const MAX_TOKENS: usize = 8 << 20;
const BUNDLE: &str = "(bundle)";

#[derive(Default)]
pub(super) struct SourceMaps {
    finder: Finder,
    /// By a script's URL or path.
    maps: HashMap<String, Option<ParsedMap>>,
    token_count: usize,
    originals: HashMap<FrameId, Arc<Frame>>,
}

struct ParsedMap {
    /// In order of their place in the script.
    tokens: Vec<Token>,
    names: Vec<String>,
    /// Their whole paths or URLs.
    sources: Vec<Option<String>>,
}

impl SourceMaps {
    /// Gives the same frame if it is of no script, or its script has no map that can be read.
    pub fn original(&mut self, frame: &Arc<Frame>) -> Arc<Frame> {
        if frame.column == 0 || !frame.binary.is_empty() {
            return frame.clone();
        }
        if !self.maps.contains_key(&frame.file)
            && self.maps.len() < MAX_MAPS
            && self.token_count < MAX_TOKENS
        {
            let map = self
                .finder
                .find(&frame.file)
                .and_then(|(text, location)| ParsedMap::parse(&text, &location));
            self.token_count += map.as_ref().map_or(0, |map| map.tokens.len());
            self.maps.insert(frame.file.clone(), map);
        }
        let Some(Some(map)) = self.maps.get(&frame.file) else { return frame.clone() };
        self.originals
            .entry(frame.id)
            .or_insert_with(|| map.original(frame).unwrap_or_else(|| map.unmapped(frame)))
            .clone()
    }
}

impl ParsedMap {
    fn parse(text: &str, location: &ScriptLocation) -> Option<Self> {
        let map = SourceMap::from_json_string(text).ok()?;
        let root = map.get_source_root().unwrap_or_default().trim_end_matches('/');
        let source = |name: &str| {
            location.source(&if root.is_empty() { name.into() } else { format!("{root}/{name}") })
        };
        let mut tokens: Vec<_> = map.get_tokens().collect();
        tokens.sort_by_key(|token| (token.get_dst_line(), token.get_dst_col()));
        Some(Self {
            tokens,
            names: map.get_names().map(String::from).collect(),
            sources: map.get_sources().map(|name| name.map(source)).collect(),
        })
    }

    /// The token that holds a place. Both numbers count from 0.
    fn token_at(&self, line: u32, column: u32) -> Option<&Token> {
        let end = self
            .tokens
            .partition_point(|it| (it.get_dst_line(), it.get_dst_col()) <= (line, column));
        self.tokens[..end].last().filter(|token| token.get_dst_line() == line)
    }

    /// A script's top level has no token of its own, and nor have the helpers that a bundler adds.
    fn unmapped(&self, frame: &Frame) -> Arc<Frame> {
        match &self.sources[..] {
            [Some(only)] => Frame::new(frame.function.clone(), only.clone(), 1, String::new()),
            _ => Frame::new(BUNDLE.into(), String::new(), 0, String::new()),
        }
    }

    fn original(&self, frame: &Frame) -> Option<Arc<Frame>> {
        let (line, column) = (frame.line.checked_sub(1)?, frame.column - 1);
        let token = self.token_at(line, column)?;
        let file = self.sources.get(token.get_source_id()? as usize)?.clone()?;
        // V8 gives the place of the parameters. The name is just before them, as in `function f(` and `f=(`.
        let name_length = frame.function.encode_utf16().count() as u32;
        let name_at = |gap: u32| {
            let start = column.checked_sub(name_length + gap)?;
            let token = self.token_at(line, start).filter(|token| token.get_dst_col() == start)?;
            self.names.get(token.get_name_id()? as usize)
        };
        let function = [0, 1, 3].into_iter().find_map(name_at).unwrap_or(&frame.function).clone();
        let original =
            Frame::new(function, file, token.get_src_line().saturating_add(1), String::new());
        let current = frame.current_line.checked_sub(1).and_then(|line| {
            let current = self.token_at(line, frame.current_column.checked_sub(1)?)?;
            (current.get_source_id() == token.get_source_id()).then(|| current.get_src_line())
        });
        let current_line = current.map_or(0, |line| line.saturating_add(1));
        Some(original.at_column(token.get_src_col().saturating_add(1)).at_line(current_line))
    }
}
