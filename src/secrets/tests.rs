use proptest::prelude::*;

use super::*;

fn mask() -> Mask {
    Mask::default().with_environment([
        ("DEPLOY_TOKEN", "from-the-environment"),
        ("DB_PASS", "hunter2"),
        ("DATABASE_URL", "postgres://app:inside-a-url@db/shop"),
        ("PWD", env!("CARGO_MANIFEST_DIR")),
        ("DESKTOP_SESSION", "ubuntu"),
    ])
}

/// Each `«secret»` is to be masked, and all else is to stay.
#[test]
fn each_kind_of_secret_is_masked_and_the_rest_is_left() {
    for case in [
        "https://«ann:p@ss»@shop.test/a?page=2",
        "redis://«:a/b#c»@cache:6379",
        "http://shop.test/?page=2&token=«x»&b=1#access_token=«y»&state=3",
        "/in?apiKey=«x»&X-Amz-Signature=«y»&JSESSIONID=«z»",
        "/in?next=«https%3A%2F%2Fa.test%2F%3Ftoken%3Dx»&q=red%20shoes",
        "KEY=«X» PGPASSWORD='«a b»' ./run --token=«x» --client-secret «y» -c slow.c",
        r#"curl -H "Authorization: «Bearer x»" -H 'x-api-key:«y»' -u «ann:z» a.test"#,
        r#"{"user":"ann","password":"«a\"b»","pin":«1234»}"#,
        r#"{\"password\":\"«x»\"}"#,
        r#"Config { token: "«x»", secret: Some("«y»"), port: 80 }"#,
        "the password: «x», and Bearer «y»",
        "curl -u«ann:x» --user=«ann:y» --proxy-user='«ann:a b»' -url=http://a.test --user=ann",
        "authorization=«Basic eDp5» next",
        "ALTER ROLE a PASSWORD '«x»'; CREATE USER b IDENTIFIED BY '«y»'",
        "SELECT 1 WHERE password = '«x»' OR token = ? OR secret = $1",
        "echo «from-the-environment» «hunter2» hunter22 «inside-a-url»; mysql -p«hunter2»",
        "/in?user[password]=«x»&user[name]=ann&user%5Bpin%5D=«y»&tokens=2&key[]=«z»&a=1",
        "/bin/mysql -uroot -p«x» db; sshpass -p «y» ssh -p 22 a; redis-cli -a '«a b»' ping; mkdir -p a",
        "dsn=«root:x»@tcp(db:3306)/shop ['--password', '«x»', '-v'] env['TOKEN'] = '«y»'",
        "<user>ann</user><password>«a b»</password> Vec<Token> <b>",
        "JOIN b ON a.key = b.key AND pin = '«1»' SET password = :password; Bearer token is refused",
        "password=«:abc» pin = «1234» stripe.key = «abc» [token=«a&b»]",
        r#"sh -c 'curl --token "$TOKEN"' --no-password --verbose"#,
        "auth::login auth:8080 token:p95<20ms session: 3 token_count=5 cache_key=a",
        "http://shop.test:8080/@ann mailto:ann@shop.test /home/ubuntu",
        concat!(env!("CARGO_MANIFEST_DIR"), "/target/debug/deps/shop-3fa9c2d41be07a55"),
        "/static/main.3fa9c2d41be07a553fa9.js --target=x86_64-unknown-linux-gnu",
        "AbstractSingletonProxyFactoryBean getX509CertificateV2ForOAuth2Client",
        "StartDrawToSwapStart SimpleFixedSizeExemplarReservoir getTextOfJSDocComment",
        "CanvasRenderingContext2DSettings W3CTraceContextPropagator writeHrTimeAsFixed64",
        "test_sha256_of_utf8_is_base64_in_v2 2026-12-31T21:11:29.123456789Z getUserByIdAndOrgId",
    ] {
        let plain = case.replace(['«', '»'], "");
        let parts = case.split(['«', '»']).enumerate();
        let expected: String =
            parts.map(|(index, part)| if index % 2 == 0 { part } else { REDACTED }).collect();
        assert_eq!(mask().text(&plain), expected);
        assert_eq!(Mask { keeps_secrets: true, ..mask() }.text(&plain), plain);
    }
}

#[test]
fn an_opaque_value_leaves_a_digest_that_tells_it_from_others() {
    let masked = |id: &str| Mask::default().text(&format!("/items/{id}/edit")).into_owned();
    let first = masked("3f2b8c1e-7a4d-4e9b-9c0d-5e6f7a8b9c0d");
    assert!(first.starts_with("/items/REDACTED-"), "{first}");
    assert!(first.ends_with("/edit"), "{first}");
    assert_eq!(first.len(), "/items/REDACTED-12345678/edit".len());
    assert_ne!(first, masked("3f2b8c1e-7a4d-4e9b-9c0d-5e6f7a8b9c0e"));
}

#[test]
fn nearly_every_random_key_is_opaque() {
    const DIGITS: &str = "0123456789";
    const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz";
    let base62 = [DIGITS, LETTERS, &LETTERS.to_uppercase()].concat();
    let mut random = fastrand::Rng::with_seed(1);
    for alphabet in [
        format!("{DIGITS}abcdef"),
        format!("{DIGITS}{LETTERS}"),
        format!("234567{}", LETTERS.to_uppercase()),
        format!("{base62}-_"),
        format!("{base62}+/"),
        base62,
    ] {
        let survives = || {
            let key: String = (0..32)
                .filter_map(|_| random.choice(alphabet.chars().collect::<Vec<_>>()))
                .collect();
            let masked = Mask::default().text(&key).into_owned();
            (0..=16).any(|start| masked.contains(&key[start..start + 16]))
        };
        let survivor_count = std::iter::repeat_with(survives).take(1000).filter(|&it| it).count();
        assert!(survivor_count <= 30, "{survivor_count} of 1000 in {alphabet}");
    }
}

#[test]
fn a_word_of_a_command_line_is_masked_to_its_end() {
    let words = ["env", "KEY=a b", "run", "--password", "a'b c", "--token=a&b", "-c", "slow.c"];
    let expected = "env KEY=REDACTED run --password REDACTED --token=REDACTED -c slow.c";
    assert_eq!(mask().command(&words).join(" "), expected);

    let words = ["curl", "--user=ann:a b", "-uann:x", "-uroot"];
    assert_eq!(mask().command(&words).join(" "), "curl --user=REDACTED -uREDACTED -uroot");

    let words = ["sshpass", "-p", "a b", "ssh", "-p", "22", "/bin/mysql", "-pa b", "-p", "shop"];
    let expected = "sshpass -p REDACTED ssh -p 22 /bin/mysql -pREDACTED -p shop";
    assert_eq!(mask().command(&words).join(" "), expected);
}

#[test]
fn an_argument_is_masked_by_its_key_or_by_its_text() {
    use serde_json::json;

    let id = "4bf92f3577b34da6a3ce929d0e0e4736";
    let mut arguments = json!({
        "password": 1234, "key": 7, "db": { "api_key": "a b" }, "url": "/?token=x",
        "otel.trace_id": id, "process.command_args": ["run", "--token", "x"],
        "authorization": { "value": "x" }, "request_id": "/a?token=x",
    });
    mask().argument("", &mut arguments);
    let expected = json!({
        "password": REDACTED, "key": 7, "db": { "api_key": REDACTED }, "url": "/?token=REDACTED",
        "otel.trace_id": id, "process.command_args": ["run", "--token", REDACTED],
        "authorization": REDACTED, "request_id": "/a?token=REDACTED",
    });
    assert_eq!(arguments, expected);
}

proptest! {
    #[test]
    fn any_text_can_be_masked(text in r#"(token|key|-u|Bearer|identified|Some\(|://|%3D|[=:"'\\ @/?&é$]|\PC){0,30}"#) {
        let with_secret = format!("{text} from-the-environment");
        prop_assert!(!mask().text(&with_secret).contains("from-the-environment"));
    }
}
