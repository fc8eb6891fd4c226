//! `--trigger WHEN:ACTION[,delay=TIME][,lookback=TIME]`, from text and back.

use std::time::Duration;

use crate::{
    cli::units::{parse_seconds, parse_time},
    collector::Condition,
    recording::{Trigger, TriggerAction},
    server::Choice,
    spelling::Nearest,
};

const CHOICES: &str =
    "WHEN is an alert's name, @crash, @panic, @error, @span:NAME>TIME or @open:NAME>TIME";

pub(in crate::cli) fn parse(text: &str) -> Result<Trigger, String> {
    let (when, what) =
        text.rsplit_once(':').ok_or("expected WHEN:ACTION, such as slow:terminate")?;
    let mut words = what.split(',');
    let word = words.next().unwrap_or_default();
    let action = TriggerAction::named(word).ok_or_else(|| {
        let names = TriggerAction::CHOICES.iter().map(|(name, _)| name);
        format!("ACTION is terminate or snapshot{}", Nearest::among(word, names).suggestion())
    })?;
    let slow_span = |prefix| when.strip_prefix(prefix)?.rsplit_once('>');
    let condition = match when {
        _ if let Some((name, limit)) = slow_span("@span:") => {
            Condition::SlowSpan { name: name.into(), limit: parse_limit(limit)? }
        }
        _ if let Some((name, limit)) = slow_span("@open:") => {
            Condition::OpenSpan { name: name.into(), limit: parse_limit(limit)? }
        }
        _ if let Some(built_in) =
            Condition::BUILT_IN.into_iter().find(|it| it.to_string() == when) =>
        {
            built_in
        }
        _ if when.is_empty() || when.starts_with('@') => {
            let (kind, _) = when.split_once(':').unwrap_or((when, ""));
            let words = Condition::BUILT_IN.map(|it| it.to_string());
            let kinds = words.iter().map(String::as_str).chain(["@span", "@open"]);
            let others = kinds.filter(|&other| other != kind);
            return Err(format!("{CHOICES}{}", Nearest::among(kind, others).suggestion()));
        }
        _ if when.contains('>') && ["span:", "open:"].iter().any(|it| when.starts_with(it)) => {
            return Err(format!("{CHOICES}. Did you mean \"@{when}\"?"));
        }
        alert => Condition::Alert(alert.into()),
    };
    let mut trigger = Trigger { condition, action, delay: Duration::ZERO, lookback: None };
    for word in words {
        match word.split_once('=') {
            Some(("delay", time)) => trigger.delay = parse_seconds(time)?,
            Some(("lookback", time)) => trigger.lookback = Some(parse_seconds(time)?),
            _ => return Err(format!("{word:?} is neither delay=TIME nor lookback=TIME")),
        }
    }
    Ok(trigger)
}

/// A bare 250 is as likely to mean milliseconds as seconds, and a wrong guess would be a trigger that never fires.
fn parse_limit(text: &str) -> Result<Duration, String> {
    parse_time(text)
        .ok_or_else(|| format!("{text:?} is not a time with a unit, such as 250ms or 2s"))
}

pub(in crate::cli) fn describe(trigger: &Trigger) -> String {
    let show = |time: &Duration| format!("{:?}s", time.as_secs_f64());
    let mut text = format!("{}:{}", trigger.condition, trigger.action.name());
    if !trigger.delay.is_zero() {
        text += &format!(",delay={}", show(&trigger.delay));
    }
    if let Some(lookback) = &trigger.lookback {
        text += &format!(",lookback={}", show(lookback));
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
        let slow_span = Condition::SlowSpan { name: "a".into(), limit: Duration::from_millis(20) };
        assert_eq!(parse("@span:a>20ms:terminate").unwrap().condition, slow_span);
    }

    #[test]
    fn mistakes_are_refused() {
        for text in [
            "slow",
            ":terminate",
            "a:stop",
            "@cras:terminate",
            "@span:a:terminate",
            "@span:a>250:terminate",
            "@open:a>250:terminate",
            "a:snapshot,delay=-1",
            "a:snapshot,x",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
