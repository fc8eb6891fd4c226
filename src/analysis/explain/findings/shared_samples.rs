//! Finds the operation of a sample that fell amid concurrent requests, where nothing says which it was for.
//!
//! If the open requests all have one operation, that is the sample's. Otherwise its function may tell: one that
//! runs only while a certain operation is being served, which is not most of the time, works for that operation.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
};

use foldhash::HashMap;

use super::{RequestIndex, is_at_least};
use crate::{analysis::own_code::OwnCode, model::SampleState, table::RowKind};

/// A request that ends as its function's last sample is taken makes this less than all.
const MIN_PERCENT_OF_FUNCTION: u64 = 97;
const MAX_PERCENT_OF_OTHERS: u64 = 80;
/// With more operations open at once, none could be singled out.
const MAX_OPEN_OPERATIONS: usize = 64;

/// The time of some samples, and for each operation how much of that it was open.
#[derive(Default)]
struct Overlaps {
    ns: u64,
    by_operation: HashMap<usize, u64>,
}

/// A process's open requests, by their operations.
#[derive(Default)]
struct OpenRequests {
    by_operation: BTreeMap<usize, BTreeSet<usize>>,
    /// Each is an end, an operation and a request.
    ends: BinaryHeap<Reverse<(u64, usize, usize)>>,
}

/// Each such sample becomes a part of the oldest open request of its operation.
pub(super) fn give_operations(requests: &mut RequestIndex, own_code: &OwnCode) {
    let mut of_functions = HashMap::<(u32, u32), Overlaps>::default();
    let mut of_processes = HashMap::<u32, Overlaps>::default();
    for_each_sample(requests, own_code, |_, key @ (pid, _), ns, open| {
        for overlaps in [of_functions.entry(key).or_default(), of_processes.entry(pid).or_default()]
        {
            overlaps.ns += ns;
            for &operation in open.by_operation.keys() {
                *overlaps.by_operation.entry(operation).or_default() += ns;
            }
        }
        None
    });
    let sole_operation = |(&key, own): (&(u32, u32), &Overlaps)| {
        let all = &of_processes[&key.0];
        let is_telling = |&(operation, &ns): &(&usize, &u64)| {
            is_at_least(MIN_PERCENT_OF_FUNCTION, ns, own.ns)
                && !is_at_least(
                    MAX_PERCENT_OF_OTHERS,
                    all.by_operation[operation] - ns,
                    all.ns - own.ns,
                )
        };
        let mut telling = own.by_operation.iter().filter(is_telling);
        let (&operation, _) = telling.next()?;
        telling.next().is_none().then_some((key, operation))
    };
    let operations: HashMap<_, _> = of_functions.iter().filter_map(sole_operation).collect();
    for_each_sample(requests, own_code, |is_placed, key, _, open| {
        let operation = if open.by_operation.len() == 1 {
            open.by_operation.keys().next()
        } else {
            operations.get(&key)
        }?;
        if is_placed { None } else { open.by_operation.get(operation)?.first().copied() }
    });
}

/// Goes through the samples of own functions in threadless requests. `visit` is given whether the sample has
/// a request, its process and function, its time and the open requests. It may give a request for the sample.
fn for_each_sample(
    requests: &mut RequestIndex,
    own_code: &OwnCode,
    mut visit: impl FnMut(bool, (u32, u32), u64, &OpenRequests) -> Option<usize>,
) {
    let table = requests.table;
    let mut processes = HashMap::<u32, OpenRequests>::default();
    let mut frames = Vec::new();
    for (index, row) in table.rows().iter().enumerate() {
        let pid = table.thread(row).pid;
        if table.is_threadless(row)
            && requests.request_of(index) == Some(index)
            && let Some(operation) = requests.operation_of(index)
        {
            let open = processes.entry(pid).or_default();
            open.by_operation.entry(operation).or_default().insert(index);
            open.ends.push(Reverse((row.end_ns(), operation, index)));
        } else if row.kind == RowKind::SAMPLE
            && let Some(open) = processes.get_mut(&pid)
        {
            open.close_until(row.start_ns);
            let is_placed = requests.request_of(index).is_some();
            let is_in_spans = is_placed || row.is_amid_spans() && requests.has_stray(index);
            let sample = table.sample(row, &mut frames);
            if is_in_spans
                && open.by_operation.len() <= MAX_OPEN_OPERATIONS
                && sample.state != SampleState::Preempted
                && let Some(charge) = own_code.charge(row, &sample)
                && let key = (pid, own_code.function_number(charge.frame))
                && let Some(request) =
                    visit(is_placed, key, sample.weight.ns.min(u32::MAX.into()), open)
            {
                requests.add_to_request(index, request);
            }
        }
    }
}

impl OpenRequests {
    fn close_until(&mut self, now_ns: u64) {
        while let Some(&Reverse((end_ns, operation, request))) = self.ends.peek()
            && end_ns <= now_ns
        {
            self.ends.pop();
            let of_operation = self.by_operation.entry(operation).or_default();
            of_operation.remove(&request);
            if of_operation.is_empty() {
                self.by_operation.remove(&operation);
            }
        }
    }
}
