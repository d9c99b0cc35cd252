//! Damage for the tests of file readers.

use proptest::prelude::*;
use proptest::sample::Index;

/// Copies of `whole` that are cut short, or have a few of their first `reach` bytes changed.
pub fn damaged(whole: Vec<u8>, reach: usize) -> impl Strategy<Value = Vec<u8>> {
    // Digits keep a text header well formed, so that the checks behind the parser are reached.
    let byte = prop_oneof![any::<u8>(), b'0'..=b'9', Just(0), Just(255)];
    let changes = prop::collection::vec((0..reach.min(whole.len()), byte), 1..4);
    (changes, prop::option::weighted(0.25, any::<Index>())).prop_map(move |(changes, cut)| {
        let mut bytes = whole.clone();
        match cut {
            Some(cut) => bytes.truncate(cut.index(whole.len())),
            None => changes.into_iter().for_each(|(at, byte)| bytes[at] = byte),
        }
        bytes
    })
}
