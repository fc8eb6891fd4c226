//! Bad messages, attachments and streams, beyond what the conformance cases cover.

use serde_json::{Value, json};

use crate::{
    client::{TestServer, record_with},
    http,
};

#[test]
fn bad_messages_get_chromiums_errors_and_the_connection_survives() {
    let server = TestServer::start();
    let mut client = server.connect();
    let deep = "[".repeat(100_000);
    let cases = [
        ("", -32700, "JSON", None),
        ("{} x", -32700, "JSON", None),
        (&deep, -32700, "JSON", None),
        ("[]", -32600, "Message must be an object", None),
        (r#"{"id":"1"}"#, -32600, "Message must have integer 'id' property", None),
        (r#"{"id":1.5}"#, -32600, "Message must have integer 'id' property", None),
        (
            r#"{"id":1.0,"method":""}"#,
            -32600,
            "Message must have string 'method' property",
            Some(1),
        ),
        (
            r#"{"id":0,"method":"a","params":5}"#,
            -32600,
            "Message may have object 'params'",
            Some(0),
        ),
        (
            r#"{"id":-1,"method":"a","sessionId":1}"#,
            -32600,
            "may have string 'sessionId'",
            Some(-1),
        ),
        (r#"{"id":1,"method":"a","b":1}"#, -32600, "Message has property other than", Some(1)),
        (r#"{"id":1,"method":"Tracing.enable"}"#, -32601, "'Tracing.enable' wasn't found", Some(1)),
        (r#"{"id":1,"method":"a","sessionId":"x"}"#, -32001, "Session with given id not", Some(1)),
    ];
    for (message, code, text, id) in cases {
        let reply = client.raw(message);
        assert_eq!((&reply["error"]["code"], &reply["id"]), (&json!(code), &json!(id)), "{reply}");
        assert!(reply["error"]["message"].as_str().unwrap().contains(text), "{reply}");
    }
    assert_eq!(client.raw(vec![0xff])["error"]["code"], -32700);
    let lenient =
        r#"{"jsonrpc":"2.0","id":4294967296,"method":"Page.enable","params":[],"sessionId":""}"#;
    assert_eq!(client.raw(lenient), json!({ "id": 1u64 << 32, "result": {} }));
}

#[test]
fn half_a_character_is_replaced_and_the_message_answered() {
    let server = TestServer::start();
    let mut client = server.connect();
    client.call("Tracing.start", json!({}));
    let id = r#"\ud83e \udd80 \ud83e\udd80 \\ud83e"#;
    client.raw(format!(
        r#"{{"id":1,"method":"Tracing.recordClockSyncMarker","params":{{"syncId":"{id}"}}}}"#
    ));
    assert_eq!(
        client.end().one("c", "clock_sync")["args"]["sync_id"],
        "\u{fffd} \u{fffd} 🦀 \\ud83e"
    );
}

#[test]
fn limits_are_named() {
    let server = TestServer::start();
    let mut client = server.connect();
    let refusal = |error: Value| error["message"].as_str().unwrap().to_owned();
    assert!(
        refusal(client.error("Tracing.start", json!({ "categories": "x".repeat(1 << 20) })))
            .contains("512 KiB")
    );
    client.call("Tracing.start", json!({}));
    let handles: Vec<_> =
        (0..128).map(|_| client.call("Tracing.clone", json!({}))["stream"].take()).collect();
    assert!(refusal(client.error("Tracing.clone", json!({}))).contains("IO.close"));
    client.call("IO.close", json!({ "handle": handles[0] }));
    client.call("Tracing.clone", json!({}));

    let header_of_17_mib = [0x81, 0xff, 0, 0, 0, 0, 1, 0x10, 0, 0, 0, 0, 0, 0];
    std::io::Write::write_all(client.socket.get_mut(), &header_of_17_mib).unwrap();
    assert!(client.receive_text().contains("Message too long"));
}

#[test]
fn a_bad_parameter_is_named() {
    let server = TestServer::start();
    let mut client = server.connect();
    let error =
        client.error("Tracing.start", json!({ "traceConfig": { "includedCategories": [1] } }));
    let data = "Failed to deserialize params.traceConfig.includedCategories - BINDINGS: string value expected";
    assert_eq!(error, json!({ "code": -32602, "message": "Invalid parameters", "data": data }));

    let config = |config| json!({ "traceConfig": config });
    let trigger = |trigger| config(json!({ "memoryDumpConfig": { "triggers": [trigger] } }));
    for (method, params, name) in [
        ("Tracing.recordClockSyncMarker", Value::Null, "syncId"),
        ("Tracing.start", json!({ "transferMode": "stream" }), "transferMode"),
        ("Tracing.start", config(json!({ "recordMode": "forever" })), "recordMode"),
        ("Tracing.start", config(json!({ "traceBufferSizeInKb": 1e15 })), "traceBufferSizeInKb"),
        ("Tracing.start", config(json!({ "traceBufferSizeInKb": -1 })), "traceBufferSizeInKb"),
        ("Tracing.start", json!({ "tracingBackend": "other" }), "tracingBackend"),
        ("Tracing.start", config(json!({ "syntheticDelays": ["a;-1"] })), "syntheticDelays"),
        ("Tracing.start", config(json!({ "syntheticDelays": ["a;1;often"] })), "syntheticDelays"),
        ("Tracing.start", trigger(json!({ "mode": "all", "periodic_interval_ms": 1 })), "mode"),
        ("Tracing.start", trigger(json!({ "mode": "light" })), "periodic_interval_ms"),
        ("Tracing.requestMemoryDump", json!({ "levelOfDetail": "all" }), "levelOfDetail"),
        ("IO.read", json!({ "handle": "1", "offset": -1 }), "offset"),
    ] {
        let error = client.error(method, params);
        assert_eq!(error["code"], -32602);
        assert!(error["data"].as_str().unwrap().contains(name), "{error}");
    }
    assert_eq!(client.error("Tracing.end", json!({}))["message"], "Tracing is not started");
}

#[test]
fn every_parameter_in_the_schema_is_read() {
    let server = TestServer::start();
    let (_, schema) =
        http::request(server.server.local_addr(), "GET /json/protocol", "Host: localhost");
    let schema: Value = serde_json::from_str(&schema).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let name = |value: &Value| value["name"].as_str().unwrap().to_owned();
    let (mut client, mut checked) = (server.connect(), 0);
    let mut expect_refusal = |method: &str, params, path: String| {
        let error = client.error(method, params);
        assert!(error["data"].as_str().unwrap().contains(&format!("{path} ")), "{method}: {error}");
        checked += 1;
    };
    // No parameter takes a list of numbers.
    let wrong = json!([0]);
    for domain in list(&schema["domains"]) {
        for command in list(&domain["commands"]) {
            let method = format!("{}.{}", domain["domain"].as_str().unwrap(), name(&command));
            // These are refused here whatever their parameters. The daemon's tests try them as its owner.
            if method == "Inventory.attach" || method == "Inventory.getPanelUrl" {
                continue;
            }
            let mut required = json!({});
            for parameter in list(&command["parameters"]) {
                let mut params = required.clone();
                params[name(&parameter)] = wrong.clone();
                expect_refusal(&method, params, format!("params.{}", name(&parameter)));
                if parameter["optional"] != true {
                    required[name(&parameter)] = match parameter["type"].as_str() {
                        Some("boolean") => json!(true),
                        Some("integer") => json!(1),
                        _ => json!("x"),
                    };
                }
            }
        }
    }
    let types = list(&schema["domains"][0]["types"]);
    let config = types.iter().find(|definition| definition["id"] == "TraceConfig").unwrap();
    for property in list(&config["properties"]).iter().map(name) {
        let params = json!({ "traceConfig": { &property: wrong } });
        expect_refusal("Tracing.start", params, format!("params.traceConfig.{property}"));
    }
    assert!(checked > 30);
}

#[test]
fn an_option_without_effect_leaves_a_notice() {
    for (params, word) in [
        (json!({ "streamCompression": "gzip" }), "streamCompression"),
        (json!({ "options": "record-continuously, nonsense" }), "nonsense"),
        (json!({ "categories": "disabled-by-default-*" }), "disabled-by-default-*"),
        (json!({ "options": "enable-systrace", "tracingBackend": "chrome" }), "enableSystrace"),
        (json!({ "traceConfig": { "syntheticDelays": ["typo;1"] } }), "typo"),
        (
            json!({ "traceConfig": { "memoryDumpConfig": { "allowed_dump_modes": [] } } }),
            "memory-infra",
        ),
    ] {
        let trace = record_with(params, || {});
        assert!(matches!(trace.notices()[..], [notice] if notice.contains(word)), "{trace:?}");
    }
    assert_eq!(record_with(json!({}), || {}).notices(), [""; 0]);
}

#[test]
fn an_attachment_owns_its_trace_and_its_streams() {
    let server = TestServer::start();
    let mut client = server.connect();
    let attachment = client.attach("all");
    assert_eq!(client.wait_for("Target.attachedToTarget")["sessionId"], attachment);
    client.call("Tracing.start", json!({ "transferMode": "ReturnAsStream" }));

    client.attachment = None;
    assert_eq!(client.error("Tracing.end", json!({}))["message"], "Tracing is not started");
    client.call("Tracing.recordClockSyncMarker", json!({ "syncId": "from the root" }));
    let stranger = server.connect().error("Tracing.recordClockSyncMarker", json!({ "syncId": "" }));
    assert_eq!(stranger["message"], "Tracing is not started");

    client.attachment = Some(attachment);
    let handle = client.end_stream();
    assert!(client.read_text(&handle, None).contains("from the root"));
    client.attachment = None;
    let foreign = client.error("IO.read", json!({ "handle": handle }));
    assert_eq!(foreign["message"], "Invalid stream handle");
}

#[test]
fn detaching_takes_nested_attachments_along() {
    let server = TestServer::start();
    let mut client = server.connect();
    let (outer, inner) = (client.attach("browser"), client.attach("all"));
    client.attachment = None;
    client.call("Target.detachFromTarget", json!({ "sessionId": outer }));
    for id in [outer, inner] {
        assert_eq!(client.wait_for("Target.detachedFromTarget")["sessionId"], id);
    }
    let unknown =
        client.error("Target.attachToTarget", json!({ "targetId": "x", "flatten": true }));
    assert_eq!(unknown["message"], "No target with given id found");
}

#[test]
fn reading_past_the_end_keeps_the_position() {
    let server = TestServer::start();
    let mut client = server.connect();
    client.call("Tracing.start", json!({ "transferMode": "ReturnAsStream" }));
    let handle = client.end_stream();
    let mut read = |offset: Option<u64>, size: f64| {
        client.try_call("IO.read", json!({ "handle": handle, "offset": offset, "size": size }))
    };
    assert_eq!(read(None, 2.0).unwrap()["data"], "{\"");
    let past_the_end = json!({ "base64Encoded": false, "data": "", "eof": true });
    assert_eq!(read(Some(1 << 40), 5.0).unwrap(), past_the_end);
    assert_eq!(read(None, 5.0).unwrap()["data"], "trace");
    assert_eq!(read(None, 0.0).unwrap_err()["message"], "Invalid max read size");
}
