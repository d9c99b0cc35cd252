//! Telling the form of a model's outputs, and decoding them.

mod classifier;
mod image;
mod list;
mod maps;
mod masks;
mod queries;
mod sample;
mod yolo;

pub(super) use self::image::Image;
#[cfg(feature = "train")]
pub(super) use self::maps::classify;
pub(super) use self::sample::Sampler;
use super::input::unsupported;
use super::metadata::Metadata;
use super::options::bad_option;
use super::{Form, Prediction, PredictorOptions};
use crate::onnx::{ElementType, Model, Outputs};
use crate::{Error, Result, Tensor};

/// One of a model's outputs, before its values are known.
pub(super) struct Output {
    pub name: String,
    pub shape: Vec<usize>,
    pub element: ElementType,
}

/// What tells a model's form.
pub(super) struct Evidence<'a> {
    pub model: &'a Model,
    pub metadata: &'a Metadata,
    pub options: &'a PredictorOptions,
    /// For this many pictures of this height and width.
    pub outputs: Vec<Output>,
    pub batch: usize,
    pub input: [usize; 2],
    /// Runs the model, where shapes do not tell enough.
    pub run: &'a dyn Fn() -> Result<Outputs>,
}

/// How a model's outputs are read.
pub(super) struct Head {
    pub form: Form,
    /// An output whose first axis runs over the batch, if they have such an axis.
    pub batched: Option<usize>,
    /// Where the outputs tell.
    pub classes: Option<usize>,
    decoder: Decoder,
}

enum Decoder {
    Yolo(yolo::Yolo),
    Queries(queries::Queries),
    List(list::List),
    Map(maps::Map),
    Classifier,
}

impl Output {
    pub fn all_of(outputs: &Outputs) -> Vec<Self> {
        let output = |(name, value): (&str, &crate::onnx::Value)| Self {
            name: name.into(),
            shape: value.shape().into(),
            element: value.element_type(),
        };
        outputs.iter().map(output).collect()
    }

    fn is_named(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.name.to_lowercase().contains(word))
    }
}

impl Evidence<'_> {
    /// The float outputs, with their positions.
    fn floats(&self) -> impl Iterator<Item = (usize, &Output)> + Clone {
        self.outputs.iter().enumerate().filter(|(_, output)| output.element.is_float())
    }

    /// Whether the user's choice, if any, is one of `forms`.
    fn allows(&self, forms: &[Form]) -> bool {
        self.options.form.is_none_or(|form| forms.contains(&form))
    }

    fn values(&self, output: usize) -> Result<Tensor> {
        (self.run)()?.get(&self.outputs[output].name)?.to_tensor(self.model.gpu())
    }

    fn listed(&self) -> String {
        let each =
            |Output { name, shape, element }: &Output| format!("{name:?}: {element} {shape:?}");
        Vec::from_iter(self.outputs.iter().map(each)).join(", ")
    }

    fn ambiguous(&self, forms: &[Form]) -> Error {
        let choice = Form::choice(forms);
        bad_option(format!("the outputs ({}) have more than one reading; {choice}", self.listed()))
    }
}

impl Head {
    pub fn read(evidence: &Evidence<'_>) -> Result<Self> {
        type Reader = fn(&Evidence<'_>) -> Result<Option<Head>>;
        let readers: [Reader; 5] =
            [list::read, queries::read, yolo::read, maps::read, classifier::read];
        let found = readers.iter().find_map(|read| read(evidence).transpose());
        found.unwrap_or_else(|| {
            let outputs = evidence.listed();
            Err(match evidence.options.form {
                Some(form) => {
                    bad_option(format!("the outputs ({outputs}) do not fit the form {form}"))
                }
                None => unsupported(format!(
                    "the outputs ({outputs}) are not boxes, a map or classes of any known form"
                )),
            })
        })
    }

    /// The objects have no names yet, and may be in any order.
    pub fn decode(&self, image: &Image<'_>) -> Result<Prediction> {
        let objects = match &self.decoder {
            Decoder::Yolo(yolo) => yolo.decode(image)?,
            Decoder::Queries(queries) => queries.decode(image)?,
            Decoder::List(list) => list.decode(image)?,
            Decoder::Map(map) => return map.decode(image),
            Decoder::Classifier => classifier::decode(image)?,
        };
        Ok(Prediction::new(self.form, image.view.photo, objects))
    }
}
