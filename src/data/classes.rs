//! A data set's classes, from the names as they are spelt.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::oddities::{self, Oddities};
use crate::models::config::MOST_CLASSES;

/// One of a [`Dataset`](super::Dataset)'s classes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Class {
    /// As most of its labels spell it.
    pub name: String,
    /// Its number in the files: COCO's id, YOLO's index, or its label in a class map.
    pub id: Option<usize>,
    /// How many objects it has, in all splits. Of masks, it is how many hold it.
    pub count: usize,
}

/// What names of one class share: all but their spaces and their case. A letter keeps its case.
pub fn name_key(name: &str) -> String {
    let key: String = name.split_whitespace().collect();
    if key.chars().count() == 1 { key } else { key.to_lowercase() }
}

type BySpelling = HashMap<Arc<str>, usize>;

/// The classes, and the one of each spelling. Those that were `declared` come first, in order.
pub fn merge<'a>(
    declared: &[(Arc<str>, Option<usize>)],
    used: impl Iterator<Item = &'a Arc<str>>,
    oddities: &mut Oddities,
) -> Result<(Vec<Class>, BySpelling)> {
    let mut uses = BTreeMap::<_, usize>::new();
    used.for_each(|name| *uses.entry(name.clone()).or_default() += 1);
    let (mut classes, mut by_key, mut by_spelling) =
        (Vec::<Class>::new(), HashMap::new(), HashMap::new());
    let mut spellings = Vec::new();
    for (name, id) in declared.iter().cloned().chain(uses.keys().map(|name| (name.clone(), None))) {
        let index = *by_key.entry(name_key(&name)).or_insert(classes.len());
        if index == classes.len() {
            classes.push(Class { name: String::new(), id, count: 0 });
            spellings.push(Vec::new());
        }
        if by_spelling.insert(name.clone(), index).is_none() {
            spellings[index].push(name);
        }
    }
    ensure!(
        uses.len() <= MOST_CLASSES,
        "it has {} classes, past the limit of {MOST_CLASSES}",
        uses.len()
    );
    for (class, mut spellings) in classes.iter_mut().zip(spellings) {
        spellings.sort_by_key(|name| std::cmp::Reverse(uses.get(name).copied()));
        class.name = spellings[0].split_whitespace().collect::<Vec<_>>().join(" ");
        for other in &spellings[1..] {
            oddities.add(oddities::SPELLING, format_args!("{other:?} as {:?}", class.name));
        }
    }
    Ok((classes, by_spelling))
}
