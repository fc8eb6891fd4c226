//! Sorts the selected spans and readings into the rows of a summary.

use std::{cmp::Reverse, io};

use foldhash::HashMap;

use super::{Question, SummaryRow, heap_figures, percentiles, sums};
use crate::{
    analysis::select::{FILE, SelectError, Selected, Split},
    bounded::Column,
    table::{MAX_NAMES, Role, RowKind, Table},
};

const MAX_GROUPS: usize = 3 * MAX_NAMES;

/// Rows of the table that count in one row of the summary.
pub(super) struct SummaryGroups {
    /// For each of the table's rows, one more than the index of its group. 0 is none.
    numbers: Column<u32>,
    pub rows: Vec<SummaryRow>,
    /// For each group, the number of its name and its part of the split.
    keys: Vec<(u32, u32)>,
}

impl SummaryGroups {
    /// A group for each name and part, and if `is_by_category` for each category too.
    fn of(
        table: &Table,
        selected: &Selected,
        split: &Split,
        is_by_category: bool,
    ) -> Result<Self, SelectError> {
        let mut numbers = Column::zeroed(table.rows().len())?;
        let (mut rows, mut keys) = (Vec::new(), Vec::new());
        let mut number_by_key = HashMap::default();
        // It saves hashing a category's text for every span.
        let mut number_by_site = HashMap::default();
        for (index, (row, number)) in table.rows().iter().zip(numbers.iter_mut()).enumerate() {
            let is_measure =
                || row.kind == RowKind::READING && table.site(row).role == Role::Counter;
            if !(row.kind.has_duration() || is_measure()) || !selected.has(index) {
                continue;
            }
            let part = split.part_of(index);
            *number = *number_by_site.entry((row.site, part)).or_insert_with(|| {
                let site = table.site(row);
                let category = is_by_category.then_some(&site.category);
                *number_by_key.entry((site.name_number, part, category)).or_insert_with(|| {
                    let (name, by) = (site.name.clone(), split.parts[part as usize].clone());
                    rows.push(SummaryRow {
                        name,
                        by,
                        category: category.cloned(),
                        ..SummaryRow::default()
                    });
                    keys.push((site.name_number, part));
                    rows.len() as u32
                })
            });
            if rows.len() > MAX_GROUPS {
                let keys: Vec<_> = split.parts[0].keys().cloned().collect();
                return Err(SelectError::TooManyValues(keys.join(" and ")));
            }
        }
        Ok(Self { numbers, rows, keys })
    }

    /// Gives the group of each of the table's rows, and the summary's rows to fill in.
    pub fn for_filling(&mut self) -> (impl Fn(usize) -> Option<usize>, &mut [SummaryRow]) {
        let numbers = &*self.numbers;
        (move |index: usize| (numbers[index] as usize).checked_sub(1), &mut self.rows)
    }

    fn fill(
        mut self,
        table: &Table,
        question: &Question,
    ) -> io::Result<Vec<((u32, u32), SummaryRow)>> {
        sums::add(table, &mut self)?;
        percentiles::add(table, &mut self, question)?;
        if table.has_heaps() {
            heap_figures::add_to_spans(table, &mut self);
        }
        Ok(self.keys.into_iter().zip(self.rows).collect())
    }
}

/// A name's rows stay together. They are in the order of their files if they are split by those,
/// and otherwise the largest total comes first.
pub(super) fn summarise(
    table: &Table,
    selected: &Selected,
    split: &Split,
    question: &Question,
) -> Result<Vec<SummaryRow>, SelectError> {
    let mut by_key = HashMap::<_, Vec<SummaryRow>>::default();
    for (key, row) in SummaryGroups::of(table, selected, split, true)?.fill(table, question)? {
        by_key.entry(key).or_default().push(row);
    }
    let mut rows = Vec::new();
    // Percentiles and nested times do not add up, so a name with several categories is summed again.
    if by_key.values().any(|categories| categories.len() > 1) {
        for (key, mut row) in
            SummaryGroups::of(table, selected, split, false)?.fill(table, question)?
        {
            if by_key[&key].len() > 1 {
                row.by_category = by_key.remove(&key).unwrap_or_default();
                row.by_category.sort_by_key(|part| (Reverse(part.total_ns), part.category.clone()));
                rows.push(row);
            }
        }
    }
    rows.extend(by_key.into_values().flatten());

    let mut total_ns_by_name = HashMap::<String, u128>::default();
    for row in &rows {
        *total_ns_by_name.entry(row.name.clone()).or_default() += u128::from(row.total_ns);
    }
    let file_places: HashMap<_, _> =
        table.inputs.iter().map(|input| &input.name).zip(0..).collect();
    rows.sort_by_cached_key(|row| {
        let file_place = row.by.get(FILE).and_then(|file| file_places.get(file.as_ref()?));
        let of_name = (Reverse(total_ns_by_name[&row.name]), row.name.clone());
        (of_name, file_place, Reverse(row.total_ns), row.by.clone())
    });
    Ok(rows)
}
