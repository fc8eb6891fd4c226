//! How much `--memory` slows programs that do little but allocate, beside heaptrack and memray.
//!
//! It needs `heaptrack`, Node, and a `python3` that has memray, on `PATH`.

mod slowdown;

const RECORD: &str = concat!(env!("CARGO_BIN_EXE_cdp-trace"), " record");
const BUILD: &str = r#"
    cp "$0"/fixtures/memory/words.* .
    rustc --edition=2024 -O -g words.rs
"#;

fn main() {
    let folder = slowdown::build_programs(BUILD);
    let folder = folder.path();

    for (subject, runtime, program, rival) in [
        ("Rust", "", "./words 2500", "heaptrack -o out"),
        ("Rust, for a fifth of the time", "", "./words 500", "heaptrack -o out"),
        ("Rust, only malloc and free", "", "./words 500 bare", "heaptrack -o out"),
        ("Python", "python3", "words.py", "-m memray run -qfo out"),
        ("Python", "python3", "words.py", "-m memray run -qfo out --trace-python-allocators"),
        ("Node", "node", "words.cjs", "--heap-prof --heap-prof-name=out"),
    ] {
        let alone = format!("{runtime} {program}");
        let [without_flag, ours, theirs] = slowdown::measure(
            &alone,
            [
                &format!("{RECORD} -- {alone}"),
                &format!("{RECORD} --memory -- {alone}"),
                &format!("{runtime} {rival} {program}"),
            ],
            folder,
        );
        println!(
            "{subject}\n  record: {without_flag}\n  record --memory: {ours}\n  {rival}: {theirs}"
        );
    }
}
