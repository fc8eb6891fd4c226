//! `--trigger WHEN:ACTION[,delay=TIME][,lookback=TIME]`, to and from the protocol's form.

use crate::{
    cli::units::parse_seconds,
    recording::Action,
    server::{
        Choice,
        api::{Seconds, recording::TriggerSpec},
    },
    spelling::Nearest,
};

const CHOICES: &str =
    "WHEN is an alert's name, @crash, @panic, @error, @span:NAME>TIME or @open:NAME>TIME";
const KINDS: [&str; 5] = ["@crash", "@panic", "@error", "@span", "@open"];

pub(in crate::cli) fn parse(text: &str) -> Result<TriggerSpec, String> {
    let seconds = |text| parse_seconds(text).map(|time| Some(Seconds(time)));
    let (when, what) =
        text.rsplit_once(':').ok_or("expected WHEN:ACTION, such as slow:terminate")?;
    let mut words = what.split(',');
    let word = words.next().unwrap_or_default();
    let action = Action::named(word).ok_or_else(|| {
        let names = Action::CHOICES.iter().map(|(name, _)| name);
        format!("ACTION is terminate or snapshot{}", Nearest::among(word, names).suggestion())
    })?;
    let mut trigger = TriggerSpec::new(action);
    let slow_span = |prefix| when.strip_prefix(prefix)?.rsplit_once('>');
    if let Some((name, limit)) = slow_span("@span:") {
        trigger.span = Some(name.into());
        trigger.exceeds = seconds(limit)?;
    } else if let Some((name, limit)) = slow_span("@open:") {
        trigger.open_span = Some(name.into());
        trigger.exceeds = seconds(limit)?;
    } else {
        match when {
            "@crash" => trigger.crash = Some(true),
            "@panic" => trigger.panic = Some(true),
            "@error" => trigger.error = Some(true),
            _ if when.is_empty() || when.starts_with('@') => {
                let (kind, _) = when.split_once(':').unwrap_or((when, ""));
                let others = KINDS.into_iter().filter(|&other| other != kind);
                return Err(format!("{CHOICES}{}", Nearest::among(kind, others).suggestion()));
            }
            _ if when.contains('>') && ["span:", "open:"].iter().any(|it| when.starts_with(it)) => {
                return Err(format!("{CHOICES}. Did you mean \"@{when}\"?"));
            }
            alert => trigger.alert = Some(alert.into()),
        }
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

pub(in crate::cli) fn describe(trigger: &TriggerSpec) -> String {
    let show = |Seconds(time)| format!("{:?}s", time.as_secs_f64());
    let limit = show(trigger.exceeds.unwrap_or_default());
    let mut text = match trigger {
        TriggerSpec { alert: Some(alert), .. } => alert.clone(),
        TriggerSpec { span: Some(name), .. } => format!("@span:{name}>{limit}"),
        TriggerSpec { open_span: Some(name), .. } => format!("@open:{name}>{limit}"),
        TriggerSpec { panic: Some(true), .. } => "@panic".into(),
        TriggerSpec { error: Some(true), .. } => "@error".into(),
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
            "@open:checkout>2.0s:snapshot",
            "@panic:snapshot",
            "@error:terminate",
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
