//! The records in a thread ring.
//!
//! ```text
//!         63        32 31          8 7  4 3    0
//! most    |   site    |    words    |    | kind |  then: ticks, [operands], [arguments]
//! End     |              ticks           | kind |
//! ```
//!
//! So a plain span takes three words: two to begin and one to end.

use super::site::SiteId;

/// What a record says. Operands, where it has any, are given in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Ends the innermost open span.
    End = 1,
    Begin,
    /// `(position)` Ends the span that began there, which need not be the innermost.
    EndAt,
    /// `(position)` Adds arguments to the span that began there.
    AmendAt,
    Instant,
    Counter,
    /// `(key, parent key)` Opens a span that any thread may close.
    AsyncBegin,
    /// `(key, parent key)` Opens a `tracing` span, whose entries decide how it is shown.
    Create,
    /// `(key)` Begins one entry of a `tracing` span. It ends like a `Begin`.
    Enter,
    /// `(key)` Adds arguments to a keyed span.
    Amend,
    /// `(key)`
    Close,
    /// `(tid)` Says who writes this ring from here on, with the name as its argument.
    Thread,
    ThreadExit,
    /// `(position)` Like `EndAt`, for a span that a panic cut short.
    UnwindAt,
    /// `(key)` Like `Close`, for a span that a panic cut short.
    Unwind,
}

impl Kind {
    const ALL: [Self; 15] = {
        use Kind::*;
        [
            End, Begin, EndAt, AmendAt, Instant, Counter, AsyncBegin, Create, Enter, Amend, Close,
            Thread, ThreadExit, UnwindAt, Unwind,
        ]
    };

    const fn operands(self) -> usize {
        use Kind::*;
        match self {
            End | Begin | Instant | Counter | ThreadExit => 0,
            EndAt | AmendAt | Enter | Amend | Close | Thread | UnwindAt | Unwind => 1,
            AsyncBegin | Create => 2,
        }
    }

    /// The length of such a record without arguments.
    pub const fn min_words(self) -> usize {
        if matches!(self, Self::End) { 1 } else { 2 + self.operands() }
    }
}

/// The bits of a clock reading that every record has room for: nine years at 4 GHz.
pub(crate) const TICKS_MASK: u64 = u64::MAX >> 4;

#[inline]
pub(crate) fn header(kind: Kind, site: Option<SiteId>, words: usize) -> u64 {
    kind as u64 | (words as u64) << 8 | u64::from(site.map_or(0, SiteId::get)) << 32
}

#[inline]
pub(crate) fn end(ticks: u64) -> u64 {
    Kind::End as u64 | ticks << 4
}

/// A record whose lengths add up. Nothing else about it has been checked.
#[derive(Debug, PartialEq)]
pub(crate) struct UntrustedRecord<'a> {
    pub kind: Kind,
    pub site: Option<SiteId>,
    pub ticks: u64,
    /// Zero where the kind has none.
    pub operands: [u64; 2],
    pub args: &'a [u64],
    pub words: usize,
}

#[derive(Debug, PartialEq)]
pub(crate) enum RecordError {
    /// The record has this many words, which is more than were given.
    Needs(usize),
    Malformed,
}

impl<'a> UntrustedRecord<'a> {
    /// Parses the record at the start of `input`.
    #[inline]
    pub fn parse(input: &'a [u64]) -> Result<Self, RecordError> {
        let &header = input.first().ok_or(RecordError::Needs(1))?;
        let index = (header as usize & 0xf).wrapping_sub(1);
        let &kind = Kind::ALL.get(index).ok_or(RecordError::Malformed)?;
        if kind == Kind::End {
            let ticks = header >> 4;
            return Ok(Self { kind, site: None, ticks, operands: [0; 2], args: &[], words: 1 });
        }
        let words = (header >> 8 & 0xff_ffff) as usize;
        let record = input.get(..words).ok_or(RecordError::Needs(words))?;
        let (fixed, args) =
            record.split_at_checked(kind.min_words()).ok_or(RecordError::Malformed)?;
        Ok(Self {
            kind,
            site: SiteId::new((header >> 32) as u32),
            ticks: fixed[1] & TICKS_MASK,
            operands: [2, 3].map(|at| fixed.get(at).copied().unwrap_or(0)),
            args,
            words,
        })
    }

    /// If this is a `Create`, and `next` begins with its `Enter`, `End` and `Close`: the ticks of
    /// all four, and the words of those three.
    #[inline]
    pub fn single_entry(&self, next: &[u64]) -> Option<([u64; 4], usize)> {
        if self.kind != Kind::Create {
            return None;
        }
        let words @ &[enter, entered_at, entered, end, close, closed_at, closed] =
            next.first_chunk()?;
        let own = |kind: Kind| [header(kind, self.site, kind.min_words()), self.operands[0]];
        let is_whole = [enter, entered] == own(Kind::Enter)
            && end & 0xf == Kind::End as u64
            && [close, closed] == own(Kind::Close);
        let ticks = [self.ticks, entered_at & TICKS_MASK, end >> 4, closed_at & TICKS_MASK];
        is_whole.then_some((ticks, words.len()))
    }
}

/// A `Begin` and the `End` that follows it at once.
pub(crate) struct Leaf<'a> {
    pub site: SiteId,
    pub begin_ticks: u64,
    pub end_ticks: u64,
    pub args: &'a [u64],
    /// What follows them.
    pub rest: &'a [u64],
}

impl<'a> Leaf<'a> {
    #[inline(always)]
    pub fn parse(input: &'a [u64]) -> Option<Self> {
        let &header = input.first().filter(|&&header| header & 0xf == Kind::Begin as u64)?;
        let ([_, begin, args @ ..], [end, rest @ ..]) =
            input.split_at_checked((header >> 8 & 0xff_ffff) as usize)?
        else {
            return None;
        };
        if end & 0xf != Kind::End as u64 {
            return None;
        }
        let site = SiteId::new((header >> 32) as u32)?;
        Some(Self { site, begin_ticks: begin & TICKS_MASK, end_ticks: end >> 4, args, rest })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_parses_as_itself() {
        for kind in Kind::ALL {
            let words = [header(kind, None, kind.min_words()), 0, 0, 0];
            let record = UntrustedRecord::parse(&words).unwrap();
            assert_eq!((record.kind, record.words), (kind, kind.min_words()));
        }
    }

    #[test]
    fn operands_come_before_arguments() {
        let site = SiteId::new(7);
        let words = [header(Kind::Enter, site, 4), 100, 55, 66, end(200)];
        let (kind, operands) = (Kind::Enter, [55, 0]);
        let expected = UntrustedRecord { kind, site, ticks: 100, operands, args: &[66], words: 4 };
        assert_eq!(UntrustedRecord::parse(&words), Ok(expected));
        assert_eq!(UntrustedRecord::parse(&words[4..]).unwrap().ticks, 200);
    }

    #[test]
    fn impossible_records_are_refused() {
        let parse = |word| UntrustedRecord::parse(&[word, 0, 0]).err();
        assert_eq!(parse(0), Some(RecordError::Malformed));
        assert_eq!(parse(header(Kind::Begin, None, 0)), Some(RecordError::Malformed));
        assert_eq!(parse(header(Kind::Create, None, 3)), Some(RecordError::Malformed));
        assert_eq!(parse(header(Kind::Begin, None, 9)), Some(RecordError::Needs(9)));
    }
}
