//! `--trigger WHEN:ACTION[,delay=TIME][,lookback=TIME]`, to and from the protocol's form.

use serde_json::{Value, json};

use super::units::parse_seconds;

pub(super) fn parse(text: &str) -> Result<Value, String> {
    let (when, what) =
        text.rsplit_once(':').ok_or("expected WHEN:ACTION, such as slow:terminate")?;
    let mut trigger = match when.strip_prefix("@span:").map(|span| span.rsplit_once('>')) {
        Some(Some((span, limit))) => {
            json!({ "span": span, "exceeds": parse_seconds(limit)?.as_secs_f64() })
        }
        None if when == "@crash" => json!({ "crash": true }),
        None if !when.is_empty() && !when.starts_with('@') => json!({ "alert": when }),
        _ => return Err("WHEN is an alert's name, @crash, or @span:NAME>TIME".into()),
    };
    let mut words = what.split(',');
    let action = words.next().filter(|action| ["terminate", "snapshot"].contains(action));
    trigger["action"] = action.ok_or("ACTION is terminate or snapshot")?.into();
    for word in words {
        let Some((key @ ("delay" | "lookback"), time)) = word.split_once('=') else {
            return Err(format!("{word:?} is neither delay=TIME nor lookback=TIME"));
        };
        trigger[key] = parse_seconds(time)?.as_secs_f64().into();
    }
    Ok(trigger)
}

pub(super) fn describe(trigger: &Value) -> String {
    let when = match (trigger["alert"].as_str(), trigger["span"].as_str()) {
        (Some(alert), _) => alert.into(),
        (_, Some(span)) => format!("@span:{span}>{}s", trigger["exceeds"]),
        _ => "@crash".into(),
    };
    let times =
        ["delay", "lookback"].map(|key| trigger.get(key).map(|time| format!(",{key}={time}s")));
    format!(
        "{when}:{}{}",
        trigger["action"].as_str().unwrap_or_default(),
        String::from_iter(times.into_iter().flatten())
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triggers_come_back_as_they_were_written() {
        for text in [
            "a:b:terminate",
            "@crash:snapshot,delay=5.0s,lookback=10.0s",
            "@span:db::get<T>>0.25s:snapshot",
        ] {
            assert_eq!(describe(&parse(text).unwrap()), text);
        }
        assert_eq!(parse("@span:a>20ms:terminate").unwrap()["exceeds"], 0.02);
    }

    #[test]
    fn mistakes_are_refused() {
        for text in [
            "slow",
            ":terminate",
            "a:stop",
            "@cras:terminate",
            "@span:a:terminate",
            "a:snapshot,delay=-1",
            "a:snapshot,x",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
