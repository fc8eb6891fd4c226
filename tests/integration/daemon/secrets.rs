//! A secret is planted in each place that is read, and is looked for in all that is written.
//!
//! `tests/interop/secrets.test.mjs` does the same for browsers.

use std::{fs, path::Path, process::Command};

use rustix::process::Signal;
use serde_json::json;

use super::{
    machine::{Need, lacks},
    processes::{PRODUCER, Process, World, printed},
};
use crate::client::eventually;

/// Every secret has this in it.
const SECRET: &str = "s3cr3t";
const REPORTS: [&str; 6] = [
    "summary",
    "summary --json",
    "summary --summary markdown",
    "summary --summary html",
    "explain",
    "explain --json",
];

fn with_secrets(world: &World, arguments: &[&str]) -> Command {
    fs::create_dir_all(world.path("tmp")).unwrap();
    let mut command = world.cli(arguments);
    command.env("DEPLOY_TOKEN", "s3cr3t-of-our-environment").env("TMPDIR", world.path("tmp"));
    command
}

fn report(world: &World, line: &str, file: &str) -> String {
    let mut report = with_secrets(world, &line.split(' ').collect::<Vec<_>>());
    let output = report.arg(file).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    printed(&output)
}

#[track_caller]
fn assert_has_no_secret(text: &str) {
    let leak = text.lines().find(|line| line.contains(SECRET));
    assert_eq!(leak, None);
}

/// The names of the files under this folder that hold a secret.
fn files_with_secret(folder: &Path) -> String {
    printed(&Command::new("grep").args(["-rl", "-D", "skip", SECRET]).arg(folder).output().unwrap())
}

#[test]
fn command_lines_are_masked_in_every_format_and_report() {
    if lacks(Need::Sampling) {
        return;
    }
    // Each child lives until a later process is in the file, by when the recording has seen it.
    let script = r#"export OWN_PASSWORD=$1-of-a-script
        run() { sh -c 'until grep -qsa "al[l]-seen" *.partial.*; do sleep 0.05; done; :' "$@"; }
        run -H "Authorization: Bearer $1" "https://ann:$1@shop.test/?page=2&token=$1" &
        run "$OWN_PASSWORD" "$DEPLOY_TOKEN" "$1"x7Kq9Zp2Lm4Vb8Nc1Xd5 &
        run cc -c slow.c &
        until grep -qsa "al[l]-seen" *.partial.*; do sh -c 'sleep 0.2; :' all-seen; done; wait"#;
    for file in ["a.json", "a.pftrace", "a.fxt"] {
        let world = World::new();
        let mut record = with_secrets(&world, &["record", "--systrace", "-o", file, "--"]);
        let words = [
            "env",
            "KEY=s3cr3t",
            "sh",
            "-c",
            r#"eval "$SCRIPT""#,
            "--password",
            SECRET,
            "--token=s3cr3t",
        ];
        let output = record.args(words).env("SCRIPT", script).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
        assert_has_no_secret(&printed(&output));
        assert_eq!(files_with_secret(&world.path("")), "");

        let trace = String::from_utf8_lossy(&fs::read(world.path(file)).unwrap()).into_owned();
        for readable in ["cc -c slow.c", "@shop.test/?page=2&token=REDACTED", "--token=REDACTED"] {
            assert!(trace.contains(readable), "{file} lacks {readable}");
        }
        for line in REPORTS {
            assert_has_no_secret(&report(&world, line, file));
        }
    }
}

#[test]
fn what_a_program_put_in_its_spans_stays_in_the_trace_and_is_masked_in_reports() {
    let world = World::new();
    let span = |name, ts, dur, args| json!({ "ph": "X", "name": name, "ts": ts, "dur": dur, "args": args });
    let arguments = json!({
        "password": SECRET, "url": "/?page=2&api_key=s3cr3t", "headers": { "cookie": SECRET },
        "sql": "ALTER ROLE a PASSWORD 's3cr3t'", "note": "s3cr3t-of-our-environment",
    });
    let error = json!({ "level": "ERROR", "token": SECRET });
    let panic = json!({ "message": "no route to db://ann:s3cr3t@db", "location": "a.rs:1" });
    let events = json!([
        span("GET /?token=s3cr3t", 0, 90, &arguments),
        span("GET /?token=s3cr3t", 100, 10, &arguments),
        span("query secret=s3cr3t", 10, 50, &arguments),
        { "ph": "I", "name": "bad password=s3cr3t", "ts": 20, "args": error },
        { "ph": "I", "cat": "__metadata", "name": "panic", "ts": 30, "args": panic },
    ]);
    fs::write(world.path("a.json"), events.to_string()).unwrap();
    world.succeed(&["convert", "a.json", "-o", "a.fxt"]);
    for line in REPORTS {
        assert_has_no_secret(&report(&world, line, "a.fxt"));
        assert!(
            report(&world, &format!("{line} --keep-secrets"), "a.fxt").contains(SECRET),
            "{line}"
        );
    }
    assert!(report(&world, "explain", "a.fxt").contains("page=2"));

    let verdict = world.succeed(&["summary", "a.fxt", "--budget", "GET /?token=s3cr3t:count<3"]);
    assert!(verdict.contains("GET /?token=REDACTED:count<3 passed: count is 2"), "{verdict}");
    for style in ["table", "json", "markdown", "html"] {
        assert_has_no_secret(&printed(&world.run(&[
            "compare",
            "a.json",
            "a.fxt",
            "--summary",
            style,
        ])));
    }
}

#[test]
fn records_own_report_is_masked_unless_secrets_are_kept() {
    let world = World::new();
    for (flag, is_kept) in [("--lossless", false), ("--keep-secrets", true)] {
        let mut record = world.cli(&["record", flag, "--json", "--summary", "-o", "a.json", "--"]);
        record.args(["sh", "-c", r#"echo span /?token=$1 | "$0""#]).arg(&*PRODUCER);
        let said = printed(&record.args(["a", "--token=s3cr3t"]).output().unwrap());
        assert_eq!(said.contains("token=REDACTED"), !is_kept, "{said}");
        assert_eq!(
            fs::read_to_string(world.path("a.json")).unwrap().contains("--token=s3cr3t"),
            is_kept
        );
    }
}

#[test]
fn a_comparison_shows_and_leaves_no_secret_even_when_it_is_killed() {
    let world = World::new();
    let command = format!("KEY=s3cr3t env >&2; echo span a | {}", PRODUCER.display());
    let compare = |head: &str, kept: &str| {
        let flags =
            ["compare", "--run", "--runs=3", "--gate=a:count", "--summary=html", "--keep", kept];
        let mut compare = with_secrets(&world, &flags);
        compare.args([&command, head]);
        compare
    };
    let passed = compare(&command, "passed").output().unwrap();
    assert!(passed.status.success(), "{}", printed(&passed));
    assert_has_no_secret(&printed(&passed));
    let failed = printed(
        &compare("KEY=s3cr3t env | grep -e ^KEY -e ^DEPLOY; false", "failed").output().unwrap(),
    );
    assert!(failed.contains("DEPLOY_TOKEN=REDACTED"), "{failed}");
    assert_has_no_secret(&failed);

    // The command ends by itself once its parent has gone.
    let hang = format!("{command}; touch hangs; while [ -d /proc/$PPID ]; do sleep 0.05; done");
    let mut killed = Process::start(&mut compare(&hang, "killed"));
    eventually(|| world.path("hangs").exists());
    killed.signal(Signal::KILL);
    killed.wait();
    assert_eq!(files_with_secret(&world.path("")), "");
}
