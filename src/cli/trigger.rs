//! `--trigger WHEN:ACTION[,delay=TIME][,lookback=TIME]`, to and from the protocol's form.

use super::units::parse_seconds;
use crate::{
    recording::Action,
    server::{
        Choice,
        api::{Seconds, recording::TriggerSpec},
    },
};

pub(super) fn parse(text: &str) -> Result<TriggerSpec, String> {
    let seconds = |text| parse_seconds(text).map(|time| Some(Seconds(time)));
    let (when, what) =
        text.rsplit_once(':').ok_or("expected WHEN:ACTION, such as slow:terminate")?;
    let mut words = what.split(',');
    let action = words.next().and_then(Action::named).ok_or("ACTION is terminate or snapshot")?;
    let mut trigger = TriggerSpec::new(action);
    match when.strip_prefix("@span:").map(|span| span.rsplit_once('>')) {
        Some(Some((span, limit))) => {
            trigger.span = Some(span.into());
            trigger.exceeds = seconds(limit)?;
        }
        None if when == "@crash" => trigger.crash = Some(true),
        None if !when.is_empty() && !when.starts_with('@') => trigger.alert = Some(when.into()),
        _ => return Err("WHEN is an alert's name, @crash, or @span:NAME>TIME".into()),
    }
    for word in words {
        match word.split_once('=') {
            Some(("delay", time)) => trigger.delay = seconds(time)?,
            Some(("lookback", time)) => trigger.lookback = seconds(time)?,
            _ => return Err(format!("{word:?} is neither delay=TIME nor lookback=TIME")),
        }
    }
    Ok(trigger)
}

pub(super) fn describe(trigger: &TriggerSpec) -> String {
    let show = |Seconds(time)| format!("{:?}s", time.as_secs_f64());
    let mut text = match (&trigger.alert, &trigger.span) {
        (Some(alert), _) => alert.clone(),
        (_, Some(span)) => format!("@span:{span}>{}", show(trigger.exceeds.unwrap_or_default())),
        _ => "@crash".into(),
    };
    text += &format!(":{}", trigger.action.name());
    for (key, time) in [("delay", trigger.delay), ("lookback", trigger.lookback)] {
        if let Some(time) = time {
            text += &format!(",{key}={}", show(time));
        }
    }
    text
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
        assert_eq!(parse("@span:a>20ms:terminate").unwrap().exceeds.unwrap().0.as_millis(), 20);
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
