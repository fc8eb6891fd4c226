//! Generated events, one to a line.

/// Events like Chromium's, with thread times, longer strings and nested arguments.
pub fn chromium(index: u64) -> String {
    let random = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let ts = 81_000_000_000 + index * 137;
    let tts = 400_000 + index * 61;
    let dur = random >> (50 + index % 12);
    let line = random >> 54;
    let frame = format!("{random:016X}{:016X}", !random);
    let url =
        format!("https://example.com/static/{}main.{line:x}.js", "js/".repeat(line as usize % 8));
    let rest =
        format!(r#""ph":"X","pid":31872,"tdur":{dur},"tid":{},"ts":{ts},"tts":{tts}"#, index % 24);
    format!(
        r#"{{"args":{{}},"cat":"disabled-by-default-devtools.timeline","dur":{dur},"name":"RunTask",{rest}}}
{{"args":{{"src_file":"third_party/blink/renderer/core/dom/document.cc","src_func":"FinishedParsing"}},"cat":"toplevel","dur":{dur},"name":"ThreadControllerImpl::RunTask",{rest}}}
{{"args":{{"data":{{"columnNumber":17,"frame":"{frame}","functionName":"onClick","lineNumber":{line},"scriptId":"42","url":"{url}"}}}},"cat":"devtools.timeline","dur":{dur},"name":"FunctionCall",{rest}}}
{{"args":{{"beginData":{{"dirtyObjects":{line},"frame":"{frame}","partialLayout":false,"totalObjects":1204}},"endData":{{"layoutRoots":[{{"depth":1,"nodeId":{line},"quads":[[0,0,1280,0,1280,720.5,0,720.5]]}}]}}}},"cat":"devtools.timeline","dur":{dur},"name":"Layout",{rest}}}
"#
    )
}
