//! A regular expression, with a faster way to the lines that may match it.
//!
//! The regex engine uses WebAssembly's vector instructions to look for one literal, but not for
//! several, and `error|warn` or `(?i)error` is what most searches ask for.

use grep_matcher::{LineMatchKind, LineTerminator, Match, Matcher, NoError};
use grep_regex::{RegexCaptures, RegexMatcher, RegexMatcherBuilder};
use host_sdk::{Error, Result};
use memchr::memmem::Finder;
use regex_syntax::hir::literal::Extractor;

/// With more, or with shorter ones, the engine's own single pass is as fast.
const MOST_LITERALS: usize = 8;
const SHORTEST_LITERAL: usize = 3;

/// Each letter doubles the variants of a literal that ignores case.
const LONGEST_LITERAL: usize = 7;

/// Bounds the work that is repeated after each candidate.
const BLOCK: usize = 4096;

pub(crate) struct Pattern {
    regex: RegexMatcher,
    /// In lower case. If there are any, every match starts with one of them.
    starts: Vec<Finder<'static>>,
}

impl Pattern {
    pub(crate) fn new(pattern: &str) -> Result<Self> {
        let regex = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(pattern);
        Ok(Self {
            regex: regex.map_err(Error::invalid_input)?,
            starts: starts(pattern).unwrap_or_default(),
        })
    }

    fn first_start(&self, haystack: &[u8]) -> Option<usize> {
        let mut lowered = [0; BLOCK + LONGEST_LITERAL];
        (0..haystack.len()).step_by(BLOCK).find_map(|offset| {
            let block = &haystack[offset..haystack.len().min(offset + lowered.len())];
            lowered
                .iter_mut()
                .zip(block)
                .for_each(|(lowered, byte)| *lowered = byte.to_ascii_lowercase());
            let first =
                self.starts.iter().filter_map(|start| start.find(&lowered[..block.len()])).min();
            // One that starts in the overlap may come after one that the block's end has cut.
            first.filter(|&first| first < BLOCK).map(|first| offset + first)
        })
    }
}

fn starts(pattern: &str) -> Option<Vec<Finder<'static>>> {
    let parsed = regex_syntax::parse(pattern).ok()?;
    let extracted =
        Extractor::new().limit_literal_len(LONGEST_LITERAL).limit_total(4000).extract(&parsed);
    let mut literals: Vec<_> =
        extracted.literals()?.iter().map(|literal| literal.as_bytes().to_vec()).collect();
    literals.dedup();
    let are_several = literals.len() > 1;
    literals.iter_mut().for_each(|literal| literal.make_ascii_lowercase());
    literals.sort();
    literals.dedup();
    let pays = are_several
        && literals.len() <= MOST_LITERALS
        && literals.iter().all(|literal| literal.len() >= SHORTEST_LITERAL);
    pays.then(|| literals.iter().map(|literal| Finder::new(literal).into_owned()).collect())
}

impl Matcher for Pattern {
    type Captures = RegexCaptures;
    type Error = NoError;

    fn find_at(&self, haystack: &[u8], at: usize) -> Result<Option<Match>, NoError> {
        self.regex.find_at(haystack, at)
    }

    fn new_captures(&self) -> Result<RegexCaptures, NoError> {
        self.regex.new_captures()
    }

    fn line_terminator(&self) -> Option<LineTerminator> {
        self.regex.line_terminator()
    }

    fn find_candidate_line(&self, haystack: &[u8]) -> Result<Option<LineMatchKind>, NoError> {
        if self.starts.is_empty() {
            return self.regex.find_candidate_line(haystack);
        }
        Ok(self.first_start(haystack).map(LineMatchKind::Candidate))
    }
}
