//! Which processes descend from this one. An orphan stays one of them.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::sdk_signs;
use crate::{
    os::process::{self, is_witness},
    sources::process_family::ancestors,
};

/// A process is searched for an SDK again when it has grown older by this share.
const SEARCH_INTERVAL_SHARE: f64 = 0.02;

#[derive(Default)]
pub(super) struct ProcessFamily {
    members: HashMap<u32, FamilyMember>,
    /// These are remembered so that each process is looked up once.
    strangers: HashSet<u32>,
}

struct FamilyMember {
    parent: u32,
    found: Instant,
    /// It is `None` once the process is known to have an SDK.
    next_search: Option<Instant>,
}

impl ProcessFamily {
    /// Gives the new members.
    pub fn update(&mut self, now: Instant) -> Vec<u32> {
        let pids: HashSet<u32> = process::pids().into_iter().collect();
        self.members.retain(|pid, _| pids.contains(pid));
        self.strangers.retain(|pid| pids.contains(pid));
        let mut new_members = Vec::new();
        for pid in pids {
            if self.members.contains_key(&pid) || self.strangers.contains(&pid) || is_witness(pid) {
                continue;
            }
            let mut ancestors = ancestors(pid).peekable();
            let Some(&parent) = ancestors.peek() else { continue };
            // If an ancestor has just ended, the walk breaks off and the next one decides.
            match ancestors.find(|&ancestor| ancestor == std::process::id() || ancestor == 0) {
                Some(0) => _ = self.strangers.insert(pid),
                Some(_) => {
                    self.members
                        .insert(pid, FamilyMember { parent, found: now, next_search: Some(now) });
                    new_members.push(pid);
                }
                None => {}
            }
        }
        new_members
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.members.keys().copied()
    }

    pub fn has_children(&self, pid: u32) -> bool {
        self.members.values().any(|member| member.parent == pid)
    }

    pub fn younger_than(&self, age: Duration) -> impl Iterator<Item = u32> {
        let young = self.members.iter().filter(move |(_, member)| member.found.elapsed() < age);
        young.map(|(&pid, _)| pid)
    }

    /// Gives each process once.
    pub fn find_sdks(&mut self, now: Instant) -> Vec<u32> {
        let mut found = Vec::new();
        for (&pid, member) in &mut self.members {
            if member.next_search.is_none_or(|next| now < next) {
                continue;
            }
            if sdk_signs::has_sdk(pid) {
                member.next_search = None;
                found.push(pid);
            } else {
                member.next_search =
                    Some(now + (now - member.found).mul_f64(SEARCH_INTERVAL_SHARE));
            }
        }
        found
    }
}
