//! Readings of what processes, and the machine, are using.

use super::{kernel, proc};
use crate::{event::value::Value, sources::system::Gauge};

pub(super) type Reading = (Gauge, Value<'static>);

/// A running total and the total that it is a share of, at the last reading.
#[derive(Default)]
pub(super) struct Share(Option<(u64, u64)>);

impl Share {
    fn percent(&mut self, part: u64, whole: u64) -> Option<Value<'static>> {
        let (last_part, last_whole) =
            self.0.replace((part, whole)).filter(|last| last.1 < whole)?;
        let share = part.saturating_sub(last_part) as f64 / (whole - last_whole) as f64;
        Some(Value::Float((share * 1000.0).round() / 10.0))
    }
}

fn first(path: &str, key: &str, unit: u64) -> Option<Value<'static>> {
    Some(Value::Unsigned(proc::numbers(path, key).first()? * unit))
}

pub(super) fn of_process(
    pid: u32,
    live_tid: u32,
    cpu: &mut Share,
    now_ns: u64,
) -> impl Iterator<Item = Reading> + use<> {
    let io = format!("/proc/{pid}/io");
    let readings = [
        (Gauge::Cpu, kernel::cpu_time_ns(pid).and_then(|ns| cpu.percent(ns, now_ns))),
        (Gauge::Resident, first(&format!("/proc/{live_tid}/status"), "VmRSS:", 1024)),
        (Gauge::Read, first(&io, "rchar:", 1)),
        (Gauge::Written, first(&io, "wchar:", 1)),
    ];
    readings.into_iter().filter_map(|(gauge, value)| Some((gauge, value?)))
}

pub(super) fn of_machine(cpu: &mut Share) -> impl Iterator<Item = Reading> + use<> {
    // Guests' time comes after the first eight, and is in them already.
    let ticks = proc::numbers("/proc/stat", "cpu ");
    let (all, idle) =
        (ticks.iter().take(8).sum::<u64>(), ticks.iter().skip(3).take(2).sum::<u64>());
    let readings = [
        (Gauge::SystemCpu, cpu.percent(all - idle, all)),
        (Gauge::SystemMemory, first("/proc/meminfo", "MemAvailable:", 1024)),
    ];
    readings.into_iter().filter_map(|(gauge, value)| Some((gauge, value?)))
}
