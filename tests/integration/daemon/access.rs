//! Who may use the server, and what names can do to those who read them.

use std::{
    fs,
    io::{self, Write},
    os::unix::{fs::PermissionsExt, process::CommandExt},
};

use serde_json::{Value, json};

use super::{
    machine::{Need, lacks},
    processes::{CLI, Daemon, NOBODY, Process, World, printed},
};
use crate::{client::Client, http};

const TOKEN: &str = "s3cret+/=";
const ENCODED: &str = "s3cret%2B%2F%3D";

#[test]
fn other_addresses_need_a_token_which_is_never_logged() {
    let world = World::new();
    let refused = world.run(&["serve", "--port", "0", "--host", "0.0.0.0"]);
    assert!(String::from_utf8_lossy(&refused.stderr).contains("needs a token"), "{refused:?}");
    assert!(!refused.status.success(), "{refused:?}");

    if lacks(Need::Program("curl")) {
        return;
    }
    let script = r#"curl -sS --noproxy '*' -d '[]' "$CDP_TRACE_URL/events?target=child" >&2"#;
    let mut command = world.cli(&["serve", "--port", "0", "--", "sh", "-c", script]);
    let daemon = Daemon::start(command.env("CDP_TRACE_TOKEN", TOKEN).env("RUST_LOG", "trace"));
    daemon.process.logged("accepted");
    let ask = |line: &str, headers: &str| {
        http::request(daemon.address(), line, &format!("Host: a.test{headers}"))
    };
    for line in [
        "GET /",
        "GET /json?token=s3cret",
        "GET /token/s3cret/json",
        "POST /events?target=a",
        "POST /v1/traces",
        "GET /devtools/page/all",
    ] {
        assert_eq!(ask(line, "\r\nAuthorization: Bearer s3cret").0, 401, "{line}");
    }
    let mut refused = std::net::TcpStream::connect(daemon.host()).unwrap();
    refused.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert!(io::read_to_string(refused).unwrap().contains("connection: close"));
    let bearer = format!("\r\nAuthorization: Bearer {TOKEN}");
    for (line, headers) in [
        ("GET /json".into(), &*bearer),
        (format!("GET /json?token={ENCODED}"), ""),
        (format!("GET /token/{ENCODED}/json"), ""),
    ] {
        let list: Value = serde_json::from_str(&ask(&line, headers).1).unwrap();
        let url =
            list[0]["webSocketDebuggerUrl"].as_str().unwrap().replace("a.test", daemon.host());
        Client::connect(&url).call("Tracing.start", json!({}));
    }
    assert_eq!(ask("POST /events?target=a", &format!("{bearer}\r\nOrigin: http://b.test")).0, 403);

    let mut status = world.cli(&["status", "--port", daemon.port()]);
    assert!(String::from_utf8_lossy(&status.output().unwrap().stderr).contains("CDP_TRACE_TOKEN"));
    let with_token = status.env("CDP_TRACE_TOKEN", TOKEN).output().unwrap();
    assert!(with_token.status.success(), "{}", printed(&with_token));
    world.succeed(&["status"]);
    let help =
        world.cli(&["serve", "--help"]).env("CDP_TRACE_TOKEN", TOKEN).output().unwrap().stdout;
    assert!(!(daemon.process.stderr() + &String::from_utf8_lossy(&help)).contains("s3cret"));
}

#[test]
fn another_user_can_neither_use_the_socket_nor_pose_as_the_daemon() {
    if lacks(Need::Root) {
        return;
    }
    let world = World::new();
    world.open_to_everyone();
    let binary = world.copy(CLI);
    let as_nobody = |arguments: &[&str]| {
        let mut command = world.command(&binary, arguments);
        command.uid(NOBODY).gid(NOBODY);
        command
    };
    let daemon = world.daemon();
    assert!(!as_nobody(&["serve", "--port", "0"]).output().unwrap().status.success());
    for mode in [0o600, 0o666] {
        fs::set_permissions(world.socket(), fs::Permissions::from_mode(mode)).unwrap();
        assert!(!as_nobody(&["list-targets"]).output().unwrap().status.success());
    }
    assert!(world.run(&["list-targets"]).status.success());
    drop(daemon);

    fs::remove_file(world.socket()).unwrap();
    let _impostor = Daemon::start(&mut as_nobody(&["serve", "--port", "0"]));
    world.producer("app").logged("belongs to another user");
    assert!(
        String::from_utf8_lossy(&world.run(&["status"]).stderr).contains("belongs to another user")
    );
}

/// Posts a span named after the user to the URL in `$0`, and prints the status and the reply.
const POST_SPAN: &str = r#"curl -s --noproxy '*' -w ' %{http_code}\n' "$0/events?target=a" \
    -d "{\"ph\":\"X\",\"name\":\"user $(id -u)\",\"ts\":$(date +%s%6N),\"dur\":1}""#;

#[test]
fn another_user_is_refused_at_every_port_and_is_told_the_remedy() {
    if lacks(Need::Root) || lacks(Need::Program("curl")) {
        return;
    }
    let world = World::new();
    world.open_to_everyone();
    let binary = world.copy(CLI);
    let daemon = world.daemon();
    let on_ipv6 = World::new();
    let daemon_on_ipv6 = std::net::TcpListener::bind("[::1]:0")
        .is_ok()
        .then(|| on_ipv6.daemon_with(&["--host", "::1"]));
    let mut program = world.producer_with(&[]);
    let embedded_host = program.ask("serve").split('/').nth(2).unwrap().to_owned();
    // One of the command's processes is that user too, which opens nothing to the others.
    let script = format!("echo $CDP_TRACE_URL; setpriv --reuid {NOBODY} head -n 1");
    let mut record = Process::start(&mut world.cli(&["record", "--", "sh", "-c", &script]));

    let hosts =
        [daemon.host(), &embedded_host].into_iter().chain(daemon_on_ipv6.iter().map(Daemon::host));
    for url in hosts.map(|host| format!("http://{host}")).chain([record.answer()]) {
        let post_as = |uid| {
            printed(&world.command("sh", &["-c", POST_SPAN, &url]).uid(uid).output().unwrap())
        };
        let refusal = post_as(NOBODY);
        assert!(refusal.ends_with("serve_with_token() 403\n"), "{url}: {refusal}");
        assert!(post_as(0).ends_with(" 200\n"), "{url}");
    }
    let mut status = world.command(&binary, &["status", "--port", daemon.port()]);
    let refusal = printed(&status.uid(NOBODY).output().unwrap());
    assert!(refusal.contains("belongs to another user"), "{refusal}");

    record.tell("");
    record.wait();
    let spans = &world.json(&["summary", "trace.fxt", "--json"])["spans"];
    assert_eq!(spans.as_array().unwrap().len(), 1, "{spans}");
    assert_eq!(spans[0]["name"], "user 0");
}

#[test]
fn the_owner_and_root_need_no_token_and_others_get_in_with_one() {
    if lacks(Need::Root) {
        return;
    }
    let world = World::new();
    world.open_to_everyone();
    let binary = world.copy(CLI);
    // Only on Linux can an ordinary user's server see that a TCP client is root.
    let knows_root = cfg!(linux_back_end);
    for (token, outcomes) in [(None, [true, knows_root, false]), (Some(TOKEN), [true; 3])] {
        let as_user = |uid, arguments: &[&str]| {
            let mut command = world.command(&binary, arguments);
            command.uid(uid).gid(uid).envs(token.map(|token| ("CDP_TRACE_TOKEN", token)));
            command
        };
        let daemon = Daemon::start(&mut as_user(NOBODY, &["serve", "--port", "0"]));
        let gets_in = |uid| {
            as_user(uid, &["status", "--port", daemon.port()]).output().unwrap().status.success()
        };
        assert_eq!([NOBODY, 0, NOBODY - 1].map(gets_in), outcomes);
    }
}

#[test]
fn a_commands_process_may_send_events_as_another_user_but_not_read_them() {
    if lacks(Need::Root) || lacks(Need::Program("curl")) {
        return;
    }
    let world = World::new();
    world.open_to_everyone();
    let script = format!(r#"setpriv --reuid {NOBODY} sh -c "$0" "$CDP_TRACE_URL" >&2"#);
    let summary = world.json(&["record", "--summary=json", "--", "sh", "-c", &script, POST_SPAN]);
    assert_eq!(summary["spans"][0]["name"], format!("user {NOBODY}"));

    let read = r#"curl -s --noproxy '*' -w ' %{http_code}\n' "$0/json""#;
    let daemon = world.daemon_with(&["--", "sh", "-c", &script, &format!("{POST_SPAN}; {read}")]);
    daemon.process.logged("accepted");
    daemon.process.logged("for a recorded command 404");
}

#[test]
fn names_cannot_break_json_markdown_or_a_terminal() {
    const NAME: &str = "a\x1b[2J\u{9b}\u{202e}|<b>\"\\";
    let world = World::new();
    let daemon = world.daemon();
    let mut program = world.producer(NAME);
    let started = world.run(&["start", "--target", "<b>", "--background", "-o", "a.json"]);
    program.run(&format!("span {NAME}"));
    let mut outputs = vec![started];
    for command in [
        "list-targets",
        "list-providers --json",
        "status",
        "stop --json",
        "summary a.json",
        "summary a.json --summary markdown",
        "summary a.json --json",
    ] {
        outputs.push(world.run(&command.split(' ').collect::<Vec<_>>()));
    }
    for output in &outputs {
        let text = String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{text:?}");
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
    }
    assert!(String::from_utf8_lossy(&outputs[6].stdout).contains(r"\|\<b\>"));
    assert_eq!(
        serde_json::from_slice::<Value>(&outputs[7].stdout).unwrap()["spans"][0]["name"],
        NAME
    );
    assert!(!http::request(daemon.address(), "GET /", "Host: localhost").1.contains("<b>"));
}

#[test]
fn names_give_no_commands_to_a_ci_runner_and_mention_nobody() {
    let world = World::new();
    let names = ["::warning::x", "  ::stop-commands::y", "a ##[error]z", "fixes #1 by @ann"];
    let spans = names.map(|name| json!({ "ph": "X", "name": name, "ts": 0, "dur": 1 }));
    fs::write(world.path("a.json"), json!(spans).to_string()).unwrap();
    for line in
        ["summary", "summary --json", "summary --summary markdown", "explain", "explain --json"]
    {
        let text = world.succeed(&[&line.split(' ').collect::<Vec<_>>()[..], &["a.json"]].concat());
        assert!(text.contains("warning::x"), "{text}");
        assert!(!text.lines().any(|line| line.trim_start().starts_with("::")), "{text}");
        assert!(!text.contains("##["), "{text}");
    }
    let markdown = world.succeed(&["summary", "--summary", "markdown", "a.json"]);
    assert!(markdown.contains(r"fixes \#<!---->1 by \@<!---->ann"), "{markdown}");
    let spans = &world.json(&["summary", "a.json", "--json"])["spans"];
    assert!(spans.as_array().unwrap().iter().any(|row| row["name"] == names[2]), "{spans}");
}

#[test]
fn the_owners_parameters_for_attaching_are_checked() {
    let world = World::new();
    let _daemon = world.daemon();
    let stream = std::os::unix::net::UnixStream::connect(world.socket()).unwrap();
    let (mut socket, _) = tungstenite::client("ws://localhost/devtools/page/all", stream).unwrap();
    for name in ["url", "pid"] {
        let command = json!({ "id": 1, "method": "Inventory.attach", "params": { name: [0] } });
        socket.send(command.to_string().into()).unwrap();
        let reply = socket.read().unwrap().to_string();
        assert!(reply.contains(&format!("params.{name} ")), "{reply}");
    }
}
