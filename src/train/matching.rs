//! Which of a data set's classes each of a model's stands for.

use std::collections::{BTreeMap, HashMap};

use super::bad_option;
use crate::Result;
use crate::data::{Class, Dataset, Format, Task, name_key};
use crate::vision::Form;

pub struct Matching {
    /// The place in the data set's classes of each of the model's numbers.
    pub classes: BTreeMap<usize, usize>,
    /// The model or the data set has no names, so the classes' order has decided.
    pub is_guess: bool,
}

impl Matching {
    /// A model has `names` for some of its numbers, and perhaps a known `count` of classes.
    pub fn new(
        names: &BTreeMap<usize, String>,
        count: Option<usize>,
        form: Form,
        dataset: &Dataset,
    ) -> Result<Self> {
        let places: HashMap<_, _> =
            dataset.classes.iter().map(|class| name_key(&class.name)).zip(0..).collect();
        let by_name = names
            .iter()
            .filter_map(|(&number, name)| Some((number, *places.get(&name_key(name))?)));
        let classes = BTreeMap::from_iter(by_name);
        if !classes.is_empty() {
            return Ok(Self { classes, is_guess: false });
        }
        let is_bare = |name: &String| {
            name.is_empty() || name.parse::<usize>().is_ok() || name.starts_with('#')
        };
        if !names.values().all(is_bare) && !dataset.classes.iter().all(|class| is_bare(&class.name))
        {
            let own = Vec::from_iter(names.values().take(5));
            let others = Vec::from_iter(dataset.classes.iter().take(5).map(|class| &class.name));
            return Err(bad_option(format!(
                "the model's classes, such as {own:?}, are none of the data set's, such as {others:?}"
            )));
        }
        if dataset.classes.len() > 1 && dataset.classes.iter().all(|class| class.id.is_none()) {
            return Err(bad_option(format!(
                "the model has no names for its classes, and {} has no numbers for them; give \
                 `--names` or `PredictorOptions::names`, from label 0",
                dataset.format
            )));
        }
        Ok(Self { classes: by_number(count, form, dataset), is_guess: true })
    }

    /// The model's first number for a class of the data set.
    pub fn number(&self, class: usize) -> Option<usize> {
        self.classes.iter().find(|(_, own)| **own == class).map(|(&number, _)| number)
    }
}

fn by_number(count: Option<usize>, form: Form, dataset: &Dataset) -> BTreeMap<usize, usize> {
    let all = || dataset.classes.iter().zip(0..);
    let by_id = |shift: usize| {
        all().filter_map(|(class, place)| Some((class.id? + shift, place))).collect()
    };
    // torchvision keeps 0 for the background.
    let first = usize::from(form == Form::List);
    let is_used = |(class, _): &(&Class, usize)| class.count > 0;
    match (dataset.format, form) {
        _ if dataset.task == Task::ClassMaps => by_id(0),
        (Format::Yolo, _) => by_id(first),
        (Format::Coco, Form::List) => {
            by_id(all().filter(is_used).any(|(class, _)| class.id == Some(0)).into())
        }
        (Format::Coco, Form::Detr | Form::DeformableDetr | Form::RfDetr) => by_id(0),
        _ if count == Some(all().filter(is_used).count()) => {
            (first..).zip(all().filter(is_used).map(|(_, place)| place)).collect()
        }
        _ => (first..).zip(0..dataset.classes.len()).collect(),
    }
}
