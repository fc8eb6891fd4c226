//! Hands a file to Perfetto's UI, which is a web page that keeps the trace in the browser.

use std::{env, path::Path};

use serde_json::json;

use super::page::{ViewerError, ViewerPage};

pub(super) const USUAL_URL: &str = "https://ui.perfetto.dev";
/// For a copy of the UI that is served elsewhere.
const URL_VARIABLE: &str = "CDP_TRACE_PERFETTO_URL";
const SCRIPT: &str = include_str!("hand_to_perfetto.js");

/// `title` is what the UI calls the trace.
pub(super) fn load(page: &mut ViewerPage, file: &Path, title: &str) -> Result<(), ViewerError> {
    let url = env::var(URL_VARIABLE).unwrap_or_else(|_| USUAL_URL.into());
    let mut hand_over = || {
        page.navigate(&url)?;
        let input =
            page.evaluate(&format!("{{\n{SCRIPT}\nmakeFileInput({});\n}}", json!(title)))?;
        page.call(
            "DOM.setFileInputFiles",
            json!({ "objectId": input["objectId"], "files": [file.to_string_lossy()] }),
        )
    };
    match hand_over() {
        Err(ViewerError::Failed(reason)) => Err(ViewerError::Failed(format!(
            "cannot use Perfetto's UI at {url}: {reason}. {URL_VARIABLE} can name another copy of it"
        ))),
        outcome => outcome.map(drop),
    }
}
