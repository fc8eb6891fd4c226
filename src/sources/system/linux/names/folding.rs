//! Leaves out the frames that only start, poll or interpret the program's own functions.

use super::frames::Named;
use crate::model::{Frame, FrameRole};

/// The innermost frame comes first.
pub(super) fn fold(frames: &mut Vec<Named>) {
    let roles: &Vec<_> = &frames.iter().map(|named| named.role).collect();
    let depths_of = |role| (0..roles.len()).filter(move |&depth| roles[depth] == role);
    let own_depths =
        depths_of(FrameRole::Application).next().zip(depths_of(FrameRole::Application).next_back());
    let keeps: Vec<_> = match own_depths {
        Some((innermost, outermost)) => {
            // Of what the program called, these say what it asked for and where the time was spent.
            let called: Vec<_> =
                depths_of(FrameRole::Runtime).filter(|&depth| depth < innermost).collect();
            let keeps = |(depth, role): (usize, &FrameRole)| match role {
                FrameRole::Application => true,
                FrameRole::Library => depth < outermost,
                FrameRole::Runtime => [called.first(), called.last()].contains(&Some(&depth)),
                FrameRole::Interpreter => false,
            };
            roles.iter().enumerate().map(keeps).collect()
        }
        // Such a thread is the runtime's own, and the runtime's innermost frame says what it was at.
        None => {
            let last = roles.iter().position(|&role| role != FrameRole::Library);
            (0..roles.len()).map(|depth| last.is_none_or(|last| depth <= last)).collect()
        }
    };
    let mut keeps = keeps.into_iter();
    frames.retain(|named| keeps.next() == Some(true) || named.frame.function == Frame::TRUNCATED);

    // A made-up frame that repeats says no more than one does.
    frames.dedup_by(|outer, inner| {
        let is_made_up = outer.role == FrameRole::Library && outer.frame.function.starts_with('(');
        is_made_up && outer.frame.id == inner.frame.id
    });
}
