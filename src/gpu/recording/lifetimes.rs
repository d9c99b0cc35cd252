//! Fitting temporaries into few buffers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// A storage that is needed only during some of a recording's commands.
pub(super) struct Temporary {
    pub words: usize,
    pub lifetime: RangeInclusive<usize>,
}

/// Which buffer each temporary lives in.
pub(super) struct Assignment {
    pub buffer_words: Vec<usize>,
    pub homes: Vec<usize>,
}

/// Largest first, each goes into the smallest buffer that is free for all its life.
pub(super) fn assign_buffers(temporaries: &[Temporary]) -> Assignment {
    let mut order: Vec<_> = (0..temporaries.len()).collect();
    order.sort_by_key(|&index| Reverse(temporaries[index].words));
    let mut assignment = Assignment { buffer_words: Vec::new(), homes: vec![0; order.len()] };
    // For each buffer, the last command of each of its lifetimes by the first.
    let mut taken: Vec<BTreeMap<usize, usize>> = Vec::new();
    for index in order {
        let Temporary { words, lifetime } = &temporaries[index];
        let (first, last) = lifetime.clone().into_inner();
        let is_free = |taken: &BTreeMap<_, _>| {
            taken.range(..=last).next_back().is_none_or(|(_, &until)| until < first)
        };
        let home = taken.iter().rposition(is_free).unwrap_or_else(|| {
            assignment.buffer_words.push(*words);
            taken.push(BTreeMap::new());
            taken.len() - 1
        });
        taken[home].insert(first, last);
        assignment.homes[index] = home;
    }
    assignment
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn temporaries_fit_their_buffers_and_never_meet_there() {
        let mut random = fastrand::Rng::with_seed(1);
        let temporary = |_| {
            let first = random.usize(..100);
            Temporary { words: random.usize(1..999), lifetime: first..=first + random.usize(..9) }
        };
        let all: Vec<_> = (0..200).map(temporary).collect();
        let Assignment { buffer_words, homes } = assign_buffers(&all);
        assert!(buffer_words.len() < 30, "{buffer_words:?}");
        for (index, one) in all.iter().enumerate() {
            assert!(one.words <= buffer_words[homes[index]]);
            for other in (0..index).filter(|&other| homes[other] == homes[index]) {
                assert!(!all[other].lifetime.clone().any(|time| one.lifetime.contains(&time)));
            }
        }
    }
}
