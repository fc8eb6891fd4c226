//! What is particular to Node's tracing.

use crate::schema::json;

/// All but `node.async_hooks`, which hooks every promise and can slow a program a hundredfold. The
/// category `node` would include it.
pub(super) const DEFAULT_CATEGORIES: [&str; 15] = [
    "node.bootstrap",
    "node.console",
    "node.dns.native",
    "node.environment",
    "node.fs.async",
    "node.fs.sync",
    "node.fs_dir.async",
    "node.fs_dir.sync",
    "node.http",
    "node.net.native",
    "node.promises.rejections",
    "node.threadpoolwork.async",
    "node.threadpoolwork.sync",
    "node.vm.script",
    "v8",
];

/// Node always writes an event's members in one order, so these two enclose its name.
const BEFORE_NAME: &str = r#"","name":""#;
const AFTER_NAME: &str = r#"","dur":"#;

/// Node 20 writes names as they are, so a quote in one spoils the JSON of its whole message.
pub(crate) fn escape_names(message: &str) -> String {
    let mut escaped = Vec::new();
    let mut rest = message;
    while let Some((head, from_name)) = rest.split_once(BEFORE_NAME)
        && let Some((name, tail)) = from_name.split_once(AFTER_NAME)
    {
        escaped.extend(head.bytes().chain(*br#"","name":"#));
        json::string(&mut escaped, name);
        escaped.extend(br#","dur":"#);
        rest = tail;
    }
    escaped.extend(rest.bytes());
    String::from_utf8_lossy(&escaped).into()
}

/// The process that the first of some events is of.
pub(super) fn pid_in(events: &str) -> Option<u32> {
    let (_, from_pid) = events.split_once(r#""pid":"#)?;
    from_pid.split(',').next()?.parse().ok()
}

/// A profile of the main thread, as the event in which V8's traces carry one.
pub(super) fn profile_event(profile: &str, pid: u32) -> String {
    let start_us =
        serde_json::from_str::<ProfileStart>(profile).map_or(0, |start| start.start_time);
    let head = format!(r#""ph":"I","name":"CpuProfile","pid":{pid},"tid":{pid},"ts":{start_us}"#);
    format!(r#"[{{{head},"args":{{"data":{{"cpuProfile":{profile}}}}}}}]"#)
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProfileStart {
    start_time: u64,
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn any_name_comes_out_as_it_was_given() {
        for name in [r#"GET "/users""#, r"C:\users\new", "two\nlines", r#"","name":""#, ""] {
            let event =
                format!(r#"{{"cat":"node","name":"{name}","dur":0,"args":{{"name":"x"}}}}"#);
            let events: Value =
                serde_json::from_str(&escape_names(&format!("[{event},{event}]"))).unwrap();
            assert_eq!([&events[0]["name"], &events[1]["name"]], [name, name]);
        }
    }
}
