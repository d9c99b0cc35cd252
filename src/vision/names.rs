//! Naming what was found.

use std::collections::BTreeMap;

use super::{Prediction, PredictorOptions};
use crate::notice;

/// The names of the classes.
pub(super) struct Names(pub BTreeMap<usize, String>);

impl Names {
    /// The model's `own`, unless the options have others.
    pub fn new(
        own: BTreeMap<usize, String>,
        classes: Option<usize>,
        options: &PredictorOptions,
    ) -> Self {
        let Some(names) = &options.names else { return Self(own) };
        if let Some(classes) = classes.filter(|&classes| classes != names.len()) {
            let count = names.len();
            notice::warn(format_args!(
                "{count} names were given for the model's {classes} classes"
            ));
        }
        Self(names.iter().cloned().enumerate().collect())
    }

    /// Sorts the objects, keeps as many as were asked for, and names them.
    pub fn finish(&self, prediction: &mut Prediction, options: &PredictorOptions) {
        prediction.objects.sort_by(|a, b| b.score.total_cmp(&a.score));
        prediction.objects.truncate(options.max_objects.unwrap_or(usize::MAX));
        for object in &mut prediction.objects {
            let name = self.0.get(&object.class).filter(|name| !name.is_empty());
            object.name = name.cloned().unwrap_or_else(|| object.class.to_string());
        }
    }
}
