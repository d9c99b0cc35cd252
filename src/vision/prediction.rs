//! All that a model found in one photo.

use std::fmt;

use super::{Form, Object};

/// What a [`Predictor`](super::Predictor) found in a photo.
#[derive(Clone, PartialEq)]
pub struct Prediction {
    pub(super) form: Form,
    pub(super) size: [usize; 2],
    pub(super) objects: Vec<Object>,
    pub(super) classes: Option<Vec<u32>>,
    pub(super) values: Option<ValueMap>,
}

/// A number for each pixel of a photo, such as a depth or a matte.
#[derive(Clone, PartialEq)]
pub struct ValueMap {
    pub(super) size: [usize; 2],
    pub(super) values: Vec<f32>,
    pub(super) range: [f32; 2],
    /// The model gave logits, of which these are the probabilities.
    pub(super) was_logits: bool,
}

impl Prediction {
    pub(super) fn new(form: Form, size: [usize; 2], objects: Vec<Object>) -> Self {
        Self { form, size, objects, classes: None, values: None }
    }

    /// The photo's `[height, width]`.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The objects, by falling score.
    ///
    /// A classifier gives its best classes. A class map gives each class that it has, with its
    /// mask, and a matte gives the pixels above one half.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// Keeps only the objects for which `keep` is true, as before drawing them.
    pub fn retain(&mut self, keep: impl FnMut(&Object) -> bool) {
        self.objects.retain(keep);
    }

    /// The class of each pixel of the photo, row by row, if the form is [`Form::ClassMap`]. A
    /// negative label wraps, so −1 is `u32::MAX`, and makes no object.
    pub fn class_map(&self) -> Option<&[u32]> {
        self.classes.as_deref()
    }

    /// The map of a [`Form::Matte`] or a [`Form::Depth`].
    pub fn value_map(&self) -> Option<&ValueMap> {
        self.values.as_ref()
    }
}

impl ValueMap {
    /// The photo's `[height, width]`.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The value of each pixel, row by row.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// 0 and 1 for a matte. Otherwise the least and the greatest of its finite values.
    pub fn range(&self) -> [f32; 2] {
        self.range
    }

    /// Each value's place in the range, from 0 to 1, or NaN.
    pub(super) fn fractions(&self) -> impl Iterator<Item = f32> {
        let [low, high] = self.range;
        let span = (high - low).max(f32::MIN_POSITIVE);
        self.values.iter().map(move |value| ((value - low) / span).clamp(0.0, 1.0))
    }
}

impl fmt::Debug for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Prediction").field("form", &self.form))
            .field("objects", &self.objects)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ValueMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ValueMap({:?}, in {:?})", self.size, self.range)
    }
}
