//! Finds the user's Chrome, or another browser that has its DevTools.

use std::{env, ffi::OsString, path::Path};

use crate::cli::{Result, is_found};

const PATH_VARIABLE: &str = "CHROME_PATH";
const NAMES_ON_PATH: [&str; 6] = [
    "google-chrome",
    "google-chrome-stable",
    "chromium",
    "chromium-browser",
    "microsoft-edge",
    "brave-browser",
];
const MACOS_APPLICATIONS: [&str; 4] =
    ["Google Chrome", "Chromium", "Microsoft Edge", "Brave Browser"];
/// Each is looked for in the folders that the variables name.
const WINDOWS_PROGRAMS: [&str; 3] = [
    r"Google\Chrome\Application\chrome.exe",
    r"Chromium\Application\chrome.exe",
    r"Microsoft\Edge\Application\msedge.exe",
];
const WINDOWS_FOLDER_VARIABLES: [&str; 3] = ["LOCALAPPDATA", "ProgramFiles", "ProgramFiles(x86)"];

const DISPLAY_VARIABLES: [&str; 2] = ["DISPLAY", "WAYLAND_DISPLAY"];
pub(super) const NO_DISPLAY: &str =
    "there is no display (neither DISPLAY nor WAYLAND_DISPLAY is set)";

/// A browser that has been found, and that may have a display.
pub(super) struct Installation(pub(super) OsString);

impl Installation {
    pub fn find() -> Result<Self> {
        // This one may be headless, and need no display.
        if let Some(path) = env::var_os(PATH_VARIABLE).filter(|path| !path.is_empty()) {
            if !is_found(&path) {
                return Err(format!(
                    "{PATH_VARIABLE} names {}, which does not exist",
                    path.display()
                )
                .into());
            }
            return Ok(Self(path));
        }
        if !has_display() {
            return Err(NO_DISPLAY.into());
        }
        let program = usual_programs().into_iter().find(|program| is_found(program));
        let program = program.ok_or(format!(
            "found no Chrome or Chromium on PATH; install one, or name it in {PATH_VARIABLE}"
        ))?;
        Ok(Self(program))
    }
}

fn usual_programs() -> Vec<OsString> {
    let mut programs = Vec::new();
    if cfg!(target_os = "macos") {
        let in_bundle = |name| format!("/Applications/{name}.app/Contents/MacOS/{name}").into();
        programs.extend(MACOS_APPLICATIONS.map(in_bundle));
    }
    if cfg!(windows) {
        for program in WINDOWS_PROGRAMS {
            let folders = WINDOWS_FOLDER_VARIABLES.into_iter().filter_map(env::var_os);
            programs.extend(folders.map(|folder| Path::new(&folder).join(program).into()));
        }
    }
    programs.extend(NAMES_ON_PATH.map(OsString::from));
    programs
}

pub(super) fn has_display() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    cfg!(any(target_os = "macos", windows)) || DISPLAY_VARIABLES.into_iter().any(is_set)
}
