//! Source files: who may read which.

use std::{
    fs,
    os::unix::{fs::symlink, net::UnixStream},
    path::Path,
};

use serde_json::{Value, json};

use super::{
    ingest::{JSON, post, span},
    processes::{Daemon, World},
};
use crate::client::{Client, TestServer, eventually};

/// Has a trace name these files. Gives the scripts that the client is then told of, by file name.
fn scripts_after_naming(
    daemon: &Daemon,
    client: &mut Client,
    files: &[&str],
) -> Vec<(String, Value)> {
    client.call("Tracing.start", json!({}));
    for file in files {
        let mut event = span("named", "a", 1, 1);
        event["cdp-trace"] = json!({ "source": { "file": file, "line": 1 } });
        assert_eq!(post(daemon, "/events?target=app", JSON, event.to_string()).1["accepted"], 1);
    }
    client.end();
    scripts(client)
}

fn scripts(client: &mut Client) -> Vec<(String, Value)> {
    client.call("Debugger.enable", json!({}));
    let describe = |event: Value| {
        let name = event["params"]["url"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        (name, json!({ "scriptId": event["params"]["scriptId"] }))
    };
    let mut scripts: Vec<_> = client.events.drain(..).map(describe).collect();
    scripts.sort_by_key(|(name, _)| name.clone());
    scripts
}

fn write(world: &World, name: &str) {
    let path = world.path(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("text of {name}")).unwrap();
}

#[test]
fn only_files_that_the_trace_names_and_that_lie_in_the_folder_are_served() {
    let world = World::new();
    for name in [
        "src/a b.rs",
        "src/sub/b.rs",
        "src/unnamed.rs",
        "src/.env",
        "src/.git/config",
        "secret",
        "src2/c.rs",
    ] {
        write(&world, name);
    }
    symlink(world.path("secret"), world.path("src/link.rs")).unwrap();
    symlink(world.path(""), world.path("src/up")).unwrap();
    symlink("sub/b.rs", world.path("src/alias.rs")).unwrap();
    assert!(world.command("mkfifo", &["src/pipe.rs"]).status().unwrap().success());
    let daemon = world.daemon_with(&["--source-dir", "src"]);
    let mut client = daemon.connect();

    let [inside, outside] =
        ["src/a b.rs", "secret"].map(|name| world.path(name).display().to_string());
    let allowed = [inside.as_str(), "src/sub/b.rs", "sub/b.rs", "alias.rs"];
    let refused = [
        &outside,
        "secret",
        "../secret",
        "src/../secret",
        "link.rs",
        "up/secret",
        "src2/c.rs",
        ".env",
        ".git/config",
        "pipe.rs",
        "sub",
        "missing.rs",
    ];
    let found = scripts_after_naming(&daemon, &mut client, &[&allowed[..], &refused].concat());
    let [(first_name, first), (second_name, second)] = &found[..] else { panic!("{found:?}") };
    assert_eq!([first_name, second_name], ["a%20b.rs", "b.rs"]);
    assert_eq!(
        client.call("Debugger.getScriptSource", first.clone())["scriptSource"],
        "text of src/a b.rs"
    );
    for id in [outside.as_str(), "src/unnamed.rs", "1"] {
        let error = client.error("Debugger.getScriptSource", json!({ "scriptId": id }));
        assert_eq!(error["message"], format!("No script for id: {id}"));
    }

    // A link takes the place of the file, and then of a folder, after each has been checked.
    write(&world, "elsewhere/b.rs");
    fs::remove_file(world.path("src/a b.rs")).unwrap();
    symlink(world.path("secret"), world.path("src/a b.rs")).unwrap();
    fs::remove_dir_all(world.path("src/sub")).unwrap();
    symlink(world.path("elsewhere"), world.path("src/sub")).unwrap();
    for script in [first, second] {
        let error = client.error("Debugger.getScriptSource", script.clone());
        assert!(error["message"].as_str().unwrap().starts_with("Cannot read"), "{error}");
    }
}

#[test]
fn a_path_that_may_mean_two_files_shows_neither() {
    let world = World::new();
    for name in ["orders/src/main.rs", "billing/src/main.rs", "orders/src/cart.rs"] {
        write(&world, name);
    }
    let daemon = world.daemon_with(&["--source-dir", "orders", "--source-dir", "billing"]);
    let mut client = daemon.connect();
    let found = scripts_after_naming(&daemon, &mut client, &["src/main.rs", "src/cart.rs"]);
    assert!(matches!(&found[..], [(name, _)] if name == "cart.rs"), "{found:?}");

    let mut client = daemon.record();
    for program in ["orders", "billing"] {
        let mut event = span("named", "a", 1, 1);
        event["cdp-trace"] = json!({ "source": { "file": "src/cart.rs", "line": 1 } });
        let (_, reply) =
            post(&daemon, &format!("/events?target={program}"), JSON, event.to_string());
        assert_eq!(reply["accepted"], 1);
    }
    client.end();
    assert_eq!(scripts(&mut client), []);
}

#[test]
fn a_private_offer_reaches_only_its_url_and_ends_with_its_owner() {
    let world = World::new();
    write(&world, "a.rs");
    let daemon = world.daemon();
    let request = json!({ "sourceDirs": [world.path("")] });
    let refusal = daemon.connect().error("Inventory.getPanelUrl", request.clone());
    assert_eq!(refusal["message"], "Only a client of the daemon's Unix socket may do this");

    let stream = UnixStream::connect(world.socket()).unwrap();
    let (mut owner, _) = tungstenite::client("ws://localhost/devtools/page/all", stream).unwrap();
    let command = json!({ "id": 1, "method": "Inventory.getPanelUrl", "params": request });
    owner.send(command.to_string().into()).unwrap();
    let reply: Value = serde_json::from_str(owner.read().unwrap().to_text().unwrap()).unwrap();
    let connect = |member: &str| {
        let address = reply["result"][member].as_str().unwrap().split(['=', '&']).nth(1).unwrap();
        Client::connect(&format!("ws://{address}"))
    };
    assert_eq!(scripts_after_naming(&daemon, &mut connect("publicUrl"), &["a.rs"]), []);
    let mut browser = connect("url");
    let (_, script) = scripts_after_naming(&daemon, &mut browser, &["a.rs"]).remove(0);
    assert_eq!(
        browser.call("Debugger.getScriptSource", script.clone())["scriptSource"],
        "text of a.rs"
    );

    drop(owner);
    eventually(|| browser.try_call("Debugger.getScriptSource", script.clone()).is_err());
}

#[test]
fn an_embedded_server_offers_the_folders_that_it_is_given() {
    let server = TestServer::start();
    let mut client = server.connect();
    assert!(
        server.server.add_source_dir("Cargo.toml").unwrap_err().to_string().contains("Cargo.toml")
    );
    server.server.add_source_dir("tests").unwrap();
    client.call("Tracing.start", json!({}));
    drop(cdp_trace::span!("test", "here"));
    client.end();
    let (_, script) = scripts(&mut client).remove(0);
    let own_text = fs::read_to_string(Path::new(file!())).unwrap();
    assert_eq!(client.call("Debugger.getScriptSource", script)["scriptSource"], own_text);
}
