//! The page at `/`: what there is to trace, and the URL that traces it.

use super::{Context, discovery, product::PRODUCT};

const STYLE: &str = "body{font:15px system-ui;margin:2em auto;max-width:70em;padding:0 1em;color-scheme:light dark}\
    table{border-collapse:collapse;width:100%}td,th{border-bottom:1px solid #8885;padding:.4em 1em .4em 0;text-align:left}\
    td{overflow-wrap:anywhere;min-width:8em}code{user-select:all}";

pub(super) fn render(context: &Context, host: &str) -> String {
    let targets = context.collector.directory().targets().into_iter().map(|target| {
        let url = escape(&discovery::devtools_url(host, &target));
        format!("<tr><td>{}<td><code>{url}</code>", escape(target.name()))
    });
    let recordings = context.recorder.status().into_iter().map(|status| {
        let target = escape(status.recording.target.name());
        let file = escape(&status.recording.destination.path.to_string_lossy());
        let seconds = status.elapsed.as_secs_f64();
        format!("<tr><td>{target}<td>{file}<td>{seconds:.0} s<td>{}", status.usage.events)
    });
    let recordings = match recordings.collect::<String>().as_str() {
        "" => "<p>Nothing is being recorded to a file.".into(),
        rows => format!(
            "<table id=recordings><tr><th>Target<th>File<th>Running for<th>Events{rows}</table>"
        ),
    };
    format!(
        "<!doctype html><html lang=en><meta name=viewport content='width=device-width'>\
         <title>cdp-trace</title><style>{STYLE}</style><h1>{PRODUCT}</h1>\
         <h2>Targets</h2><p>Copy a URL into Chrome's address bar, since no link may lead there, and press Record.\
         <table id=targets><tr><th>Target<th>URL{}</table><h2>Recordings</h2>{recordings}\n",
        targets.collect::<String>()
    )
}

/// For an element's content, and not for an attribute's.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
