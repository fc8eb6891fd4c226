//! Readings of what processes, and the machine, are using.

use procfs::{Current, CurrentSI, KernelStats, Meminfo, process::Process};

use super::kernel;
use crate::{event::value::RecordedValue, os, sources::system::SystemGauge};

pub(super) type GaugeReading = (SystemGauge, RecordedValue<'static>);

/// A running total and the total that it is a share of, at the last reading.
#[derive(Default)]
pub(super) struct Share(Option<(u64, u64)>);

impl Share {
    fn percent(&mut self, part: u64, whole: u64) -> Option<RecordedValue<'static>> {
        let (last_part, last_whole) =
            self.0.replace((part, whole)).filter(|last| last.1 < whole)?;
        let share = part.saturating_sub(last_part) as f64 / (whole - last_whole) as f64;
        Some(RecordedValue::Float((share * 1000.0).round() / 10.0))
    }
}

pub(super) fn of_process(
    pid: u32,
    live_tid: u32,
    cpu: &mut Share,
    now_ns: u64,
) -> impl Iterator<Item = GaugeReading> + use<> {
    let resident_kib = os::process::status(live_tid).and_then(|status| status.vmrss);
    let io = Process::new(pid.cast_signed()).and_then(|process| process.io()).ok();
    let readings = [
        (SystemGauge::Cpu, kernel::cpu_time_ns(pid).and_then(|ns| cpu.percent(ns, now_ns))),
        (SystemGauge::Resident, resident_kib.map(|kib| RecordedValue::Unsigned(kib * 1024))),
        (SystemGauge::Read, io.map(|io| RecordedValue::Unsigned(io.rchar))),
        (SystemGauge::Written, io.map(|io| RecordedValue::Unsigned(io.wchar))),
    ];
    readings.into_iter().filter_map(|(gauge, value)| Some((gauge, value?)))
}

pub(super) fn of_machine(cpu: &mut Share) -> impl Iterator<Item = GaugeReading> + use<> {
    let available_bytes = Meminfo::current().ok().and_then(|memory| memory.mem_available);
    let readings = [
        (SystemGauge::SystemCpu, machine_cpu_percent(cpu)),
        (SystemGauge::SystemMemory, available_bytes.map(RecordedValue::Unsigned)),
    ];
    readings.into_iter().filter_map(|(gauge, value)| Some((gauge, value?)))
}

fn machine_cpu_percent(cpu: &mut Share) -> Option<RecordedValue<'static>> {
    let ticks = KernelStats::current().ok()?.total;
    let interrupted: u64 = [ticks.irq, ticks.softirq, ticks.steal].into_iter().flatten().sum();
    // Guests' time is left out, because `user` and `nice` already include it.
    let busy = ticks.user + ticks.nice + ticks.system + interrupted;
    let idle = ticks.idle + ticks.iowait.unwrap_or(0);
    cpu.percent(busy, busy + idle)
}
