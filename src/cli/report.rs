//! What the server says of a file that it has written, in words.

use serde_json::Value;

use super::{Result, say, table, trigger, units};

/// Prints it as JSON on stdout, or in words on stderr. It fails if the file was not finished.
pub(super) fn print(report: &Value, as_json: bool, empty_hint: &str) -> Result {
    if as_json {
        super::print(&table::json(report))?;
    }
    if let Some(error) = report["error"].as_str() {
        return Err(error.into());
    }
    if !as_json {
        lines(report, empty_hint).iter().for_each(say);
    }
    Ok(())
}

fn lines(report: &Value, empty_hint: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let list = |key: &str| report[key].as_array().into_iter().flatten();
    let (path, events) = (text(&report["outputFile"]), &report["eventCount"]);
    let size = units::size(report["fileSize"].as_u64().unwrap_or(0));
    let why = match text(&report["reason"]).as_str() {
        "trigger" => format!(", on the trigger {}", trigger::describe(&report["trigger"])),
        "shutdown" => ", as the daemon shut down".into(),
        _ => String::new(),
    };
    let mut lines = vec![format!("Wrote {path}: {size}, {events} events{why}")];
    lines.extend(list("losses").map(|loss| {
        let (count, pid, category) = (&loss["count"], &loss["pid"], &loss["category"]);
        let category =
            if category == "" { String::new() } else { format!(" of category {category}") };
        let process = if pid == 0 { String::new() } else { format!(" in process {pid}") };
        format!("Lost {count}{category}{process}. {}", text(&loss["message"]))
    }));
    lines.extend(list("notices").map(|notice| format!("Notice: {}", text(notice))));
    if report["isEmpty"] == true {
        lines.push(format!("Warning: the trace has none of the program's events. {empty_hint}"));
    } else {
        let panel = if path.trim_end_matches(".gz").ends_with(".json") {
            ", or in DevTools' Performance panel"
        } else {
            ""
        };
        lines.push(format!("Open it at https://ui.perfetto.dev{panel}"));
    }
    lines
}
