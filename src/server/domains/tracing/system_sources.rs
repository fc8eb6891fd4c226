//! Perfetto's Linux data sources, as far as they can be had without privilege.

use prost::Message;

use super::{config::interval, trace_config::TraceConfig};
use crate::collector::SystemConfig;

const SW_CPU_CLOCK: u32 = 1;

#[derive(Message)]
pub(super) struct PerfEventConfig {
    #[prost(uint32, tag = "2")]
    sampling_frequency: u32,
    #[prost(message, required, tag = "15")]
    timebase: Timebase,
    #[prost(message, required, tag = "16")]
    callstack_sampling: CallstackSampling,
}

#[derive(Message)]
struct Timebase {
    #[prost(uint64, tag = "1")]
    period: u64,
    #[prost(uint64, tag = "2")]
    frequency: u64,
    #[prost(uint32, tag = "4")]
    counter: u32,
}

#[derive(Message)]
struct CallstackSampling {
    #[prost(bytes, tag = "1")]
    scope: Vec<u8>,
}

#[derive(Message)]
pub(super) struct FtraceConfig {
    #[prost(string, repeated, tag = "1")]
    events: Vec<String>,
}

#[derive(Message)]
pub(super) struct ProcessStatsConfig {
    #[prost(uint32, tag = "4")]
    poll_ms: u32,
}

#[derive(Message)]
pub(super) struct SysStatsConfig {
    #[prost(uint32, tag = "1")]
    meminfo_period_ms: u32,
    #[prost(uint32, tag = "5")]
    stat_period_ms: u32,
}

impl PerfEventConfig {
    pub fn apply(&self, config: &mut TraceConfig, notices: &mut Vec<String>) {
        let Timebase { period, frequency, counter } = self.timebase;
        let of_period = 1_000_000_000u64.checked_div(period).map_or(0, |hz| hz.max(1));
        let asked =
            [frequency, of_period, self.sampling_frequency.into()].into_iter().find(|&hz| hz > 0);
        let max_hz = *SystemConfig::SAMPLE_HZ.end();
        (config.sampling, config.sample_hz) = (true, asked.map(|hz| hz.min(max_hz.into()) as u32));
        for (is_so, notice) in [
            (asked > Some(max_hz.into()), format!("linux.perf samples at its limit, {max_hz} Hz")),
            (
                counter > SW_CPU_CLOCK,
                "linux.perf samples by the CPU clock, and no other counter".into(),
            ),
            (
                !self.callstack_sampling.scope.is_empty(),
                "linux.perf samples the target, whatever its scope".into(),
            ),
        ] {
            notices.extend(is_so.then_some(notice));
        }
    }
}

impl FtraceConfig {
    pub fn apply(&self, config: &mut TraceConfig, notices: &mut Vec<String>) {
        let is_switch = |event: &&String| {
            ["sched/sched_switch", "sched_switch", "sched/*"].contains(&event.as_str())
        };
        let (switches, others): (Vec<_>, Vec<_>) = self.events.iter().partition(is_switch);
        config.sources.scheduling |= !switches.is_empty();
        if switches.is_empty() || !others.is_empty() {
            notices.push(format!(
                "Of linux.ftrace there is only sched/sched_switch; left out: {others:?}"
            ));
        }
    }
}

impl ProcessStatsConfig {
    pub fn apply(&self, config: &mut TraceConfig) {
        config.sources.process_counters = Some(shortest(&[self.poll_ms]));
    }
}

impl SysStatsConfig {
    pub fn apply(&self, config: &mut TraceConfig) {
        config.sources.machine_counters =
            Some(shortest(&[self.meminfo_period_ms, self.stat_period_ms]));
    }
}

fn shortest(periods_ms: &[u32]) -> std::time::Duration {
    let given = periods_ms.iter().filter(|&&ms| ms > 0).min();
    given.map_or(SystemConfig::DEFAULT_COUNTER_INTERVAL, |&ms| interval(ms.into()))
}
