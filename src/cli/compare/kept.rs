//! The folder that `--keep` fills.
//!
//! ```text
//! criteria.json          the gates and the margin, so that comparing again gives the same verdict
//! base/round-0001.fxt    a trace for each run that succeeded; one number is one round
//! head/round-0001.fxt
//! failed.fxt             the run that ended the comparison, if one did
//! ```

use std::{fs, io, path::Path};

use crate::{
    analysis::compare::Criteria,
    cli::{Result, escape},
};

pub(super) const SIDES: [&str; 2] = ["base", "head"];
/// The round's number and the extension follow.
pub(super) const ROUND_PREFIX: &str = "round-";
const CRITERIA_FILE: &str = "criteria.json";

/// It refuses earlier traces, which would be taken for runs of this comparison.
pub(super) fn prepare(folder: &Path, criteria: &Criteria) -> Result {
    for side in SIDES.map(|side| folder.join(side)) {
        let entries = fs::create_dir_all(&side).and_then(|()| fs::read_dir(&side));
        let mut entries =
            entries.map_err(|error| format!("cannot use {}: {error}", side.display()))?;
        if entries.next().is_some() {
            let advice = "remove it, or --keep another folder";
            return Err(format!("{} is not empty; {advice}", side.display()).into());
        }
    }
    let path = folder.join(CRITERIA_FILE);
    // A file of this name that is not ours is the user's, and must not be replaced.
    read_criteria(&path)?;
    fs::write(&path, escape::json(criteria))
        .map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

/// The criteria that the runs were made with, if these are the two sides of one kept folder.
pub(super) fn recall_criteria(base: &Path, head: &Path) -> Result<Option<Criteria>> {
    let kept_in = |side: &Path| {
        let side = side.canonicalize().ok()?;
        let is_side = SIDES.iter().any(|name| side.ends_with(name));
        if is_side { side.parent().map(Path::to_owned) } else { None }
    };
    match (kept_in(base), kept_in(head)) {
        (Some(folder), Some(other)) if folder == other => {
            read_criteria(&folder.join(CRITERIA_FILE))
        }
        _ => Ok(None),
    }
}

fn read_criteria(path: &Path) -> Result<Option<Criteria>> {
    let criteria = fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    match criteria {
        Ok(criteria) => Ok(Some(criteria)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read the gates in {}: {error}", path.display()).into()),
    }
}

pub(super) fn is_round(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(ROUND_PREFIX.as_bytes()))
}
