//! Perfetto's Linux data sources, as far as they can be had without privilege.

use super::{config::interval, trace_config::TraceConfig};
use crate::{collector::SystemConfig, schema::perfetto::DataSourceConfig};

const SW_CPU_CLOCK: u32 = 1;
const SWITCH_EVENTS: [&str; 3] = ["sched/sched_switch", "sched_switch", "sched/*"];

pub(super) fn apply_perf(
    source: &DataSourceConfig,
    config: &mut TraceConfig,
    notices: &mut Vec<String>,
) {
    let perf = source.perf_event_config.clone().unwrap_or_default();
    let timebase = perf.timebase.unwrap_or_default();
    let hz_of_period = 1_000_000_000u64.checked_div(timebase.period()).map_or(0, |hz| hz.max(1));
    let rates = [timebase.frequency(), hz_of_period, perf.sampling_frequency().into()];
    let asked_hz = rates.into_iter().find(|&hz| hz > 0);
    let max_hz = *SystemConfig::SAMPLE_HZ.end();
    config.sampling = true;
    config.sample_hz = asked_hz.map(|hz| hz.min(max_hz.into()) as u32);

    if asked_hz > Some(max_hz.into()) {
        notices.push(format!("linux.perf samples at its limit, {max_hz} Hz"));
    }
    if timebase.counter() > SW_CPU_CLOCK {
        notices.push("linux.perf samples by the CPU clock, and no other counter".into());
    }
    if perf.callstack_sampling.is_some_and(|sampling| !sampling.scope().is_empty()) {
        notices.push("linux.perf samples the target, whatever its scope".into());
    }
}

pub(super) fn apply_ftrace(
    source: &DataSourceConfig,
    config: &mut TraceConfig,
    notices: &mut Vec<String>,
) {
    let events = source.ftrace_config.iter().flat_map(|ftrace| &ftrace.ftrace_events);
    let (switches, others): (Vec<_>, Vec<_>) =
        events.partition(|event| SWITCH_EVENTS.contains(&event.as_str()));
    config.system.scheduling |= !switches.is_empty();
    if switches.is_empty() || !others.is_empty() {
        notices.push(format!(
            "Of linux.ftrace there is only sched/sched_switch; left out: {others:?}"
        ));
    }
}

pub(super) fn apply_process_stats(source: &DataSourceConfig, config: &mut TraceConfig) {
    let stats = source.process_stats_config.unwrap_or_default();
    config.system.process_counters = Some(shortest(&[stats.proc_stats_poll_ms()]));
}

pub(super) fn apply_sys_stats(source: &DataSourceConfig, config: &mut TraceConfig) {
    let stats = source.sys_stats_config.unwrap_or_default();
    let periods_ms = [stats.meminfo_period_ms(), stats.stat_period_ms()];
    config.system.machine_counters = Some(shortest(&periods_ms));
}

fn shortest(periods_ms: &[u32]) -> std::time::Duration {
    let given = periods_ms.iter().filter(|&&ms| ms > 0).min();
    given.map_or(SystemConfig::DEFAULT_COUNTER_INTERVAL, |&ms| interval(ms.into()))
}
