//! Finds a script's source map, in the working directory or where the script itself came from.
//!
//! A script says where its map is, and may say anything. So no other origin is ever asked, no redirect is
//! followed, and no file is read that lies neither in the working directory nor beside the script.

use std::{
    cell::OnceCell,
    env, fs,
    path::{Component, Path, PathBuf},
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{Uri, body::Bytes};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use percent_encoding::percent_decode_str;

use crate::{https, model::frame_origin::is_installed_path};

const MAP_COMMENT: &str = "//# sourceMappingURL=";
const MAX_BYTES: usize = 64 << 20;
/// For all the requests together, since the end of a recording waits for them.
const FETCH_TIME: Duration = Duration::from_secs(10);
const MAX_SEARCHED_ENTRIES: usize = 100_000;
const UNSEARCHED_FOLDERS: [&str; 2] = ["node_modules", "target"];

#[derive(Default)]
pub(super) struct Finder {
    /// The maps under the working directory.
    local_maps: OnceCell<Vec<PathBuf>>,
    fetched_for: Duration,
}

/// Where a script or a map is.
#[derive(Clone)]
pub(super) enum ScriptLocation {
    File(PathBuf),
    /// The origin is as in `https://example.com`, and the path has no query.
    Web {
        origin: String,
        path: PathBuf,
    },
}

impl Finder {
    /// Gives the map's text.
    pub fn find(&mut self, script: &str) -> Option<(String, ScriptLocation)> {
        let script = ScriptLocation::parse(script)?;
        match &script {
            ScriptLocation::File(path) if is_installed_path(&path.to_string_lossy()) => {
                return None;
            }
            ScriptLocation::File(_) => {}
            // A test runner has stopped its web server by the time that a browser's trace is read.
            ScriptLocation::Web { path, .. } => {
                if let Some(file) = self.local_map_for(path) {
                    return Some((read_file(&file)?, ScriptLocation::File(file)));
                }
            }
        }
        let text = self.read(&script)?;
        let reference = text.rsplit_once(MAP_COMMENT)?.1.split_whitespace().next()?;
        if reference.starts_with("data:") {
            let bytes = BASE64_STANDARD.decode(reference.split_once(";base64,")?.1).ok()?;
            return Some((String::from_utf8(bytes).ok()?, script));
        }
        let map = script.join(reference).filter(|map| script.may_name(map))?;
        Some((self.read(&map)?, map))
    }

    /// The one file whose path ends as the script's does, with `.map` added.
    fn local_map_for(&self, script: &Path) -> Option<PathBuf> {
        let ending = format!("{}.map", script.strip_prefix("/").ok()?.to_str()?);
        let maps =
            self.local_maps.get_or_init(|| env::current_dir().map(list_maps).unwrap_or_default());
        let mut matches = maps.iter().filter(|map| map.ends_with(&ending));
        let first = matches.next()?;
        matches.next().is_none().then(|| first.clone())
    }

    fn read(&mut self, location: &ScriptLocation) -> Option<String> {
        match location {
            ScriptLocation::File(path) => read_file(path),
            ScriptLocation::Web { origin, path } => {
                let (patience, started) =
                    (FETCH_TIME.checked_sub(self.fetched_for)?, Instant::now());
                let text = fetch(format!("{origin}{}", path.display()).parse().ok()?, patience);
                self.fetched_for += started.elapsed();
                text
            }
        }
    }
}

impl ScriptLocation {
    fn parse(text: &str) -> Option<Self> {
        if let Some(path) = text.strip_prefix("file://") {
            return Some(Self::File(percent_decode_str(path).decode_utf8().ok()?.as_ref().into()));
        }
        if text.starts_with('/') {
            return Some(Self::File(text.into()));
        }
        let url: Uri = text.parse().ok()?;
        let scheme = url.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
        Some(Self::Web {
            origin: format!("{scheme}://{}", url.authority()?),
            path: url.path().into(),
        })
    }

    fn join(&self, reference: &str) -> Option<Self> {
        if reference.contains("://") {
            return Self::parse(reference);
        }
        let beside =
            |path: &Path, reference: &str| Some(without_dots(&path.parent()?.join(reference)));
        Some(match self {
            Self::File(path) => {
                Self::File(beside(path, &percent_decode_str(reference).decode_utf8().ok()?)?)
            }
            Self::Web { origin, path } => {
                Self::Web { origin: origin.clone(), path: beside(path, reference)? }
            }
        })
    }

    /// Whether a script from here may have its map there.
    fn may_name(&self, map: &Self) -> bool {
        match (self, map) {
            (Self::Web { origin, .. }, Self::Web { origin: other, .. }) => origin == other,
            (Self::File(script), Self::File(map)) => {
                let folders = [
                    script.parent().and_then(|it| it.canonicalize().ok()),
                    env::current_dir().ok(),
                ];
                map.canonicalize()
                    .is_ok_and(|map| folders.iter().flatten().any(|it| map.starts_with(it)))
            }
            _ => false,
        }
    }

    /// The whole path or URL of a source that a map from here names. One such as `webpack://app/./a.js` stays.
    pub fn source(&self, name: &str) -> String {
        match self.join(name) {
            Some(Self::File(path)) => path.to_string_lossy().into(),
            Some(Self::Web { origin, path }) => format!("{origin}{}", path.display()),
            None => name.into(),
        }
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}

/// Links are not followed.
fn list_maps(root: PathBuf) -> Vec<PathBuf> {
    let (mut folders, mut maps, mut room) = (vec![root], Vec::new(), MAX_SEARCHED_ENTRIES);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(room) {
            room -= 1;
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.file_type() {
                Ok(kind) if kind.is_file() && name.ends_with(".map") => maps.push(entry.path()),
                Ok(kind)
                    if kind.is_dir()
                        && !name.starts_with('.')
                        && !UNSEARCHED_FOLDERS.contains(&&*name) =>
                {
                    folders.push(entry.path());
                }
                _ => {}
            }
        }
    }
    maps
}

fn read_file(path: &Path) -> Option<String> {
    let is_small_file =
        path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES as u64);
    is_small_file.then(|| fs::read_to_string(path).ok())?
}

fn fetch(url: Uri, patience: Duration) -> Option<String> {
    let connector = https::connector(&url, None).ok()?.enable_http1().build();
    let get = async {
        let client = Client::builder(TokioExecutor::new()).build::<_, Empty<Bytes>>(connector);
        let response =
            client.get(url).await.ok().filter(|response| response.status().is_success())?;
        let body = Limited::new(response.into_body(), MAX_BYTES).collect().await.ok()?;
        String::from_utf8(body.to_bytes().into()).ok()
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    let text = runtime.block_on(async { tokio::time::timeout(patience, get).await });
    // Looking up a host's name cannot be cancelled.
    runtime.shutdown_background();
    text.ok()?
}
