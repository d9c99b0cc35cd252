//! Either kind of model.

use super::config::Description;
use super::{Detector, ModelConfig, Segmenter};
use crate::Result;
use crate::data::Task;
use crate::nn::Parameters;

#[derive(Debug)]
pub enum Network {
    Detector(Box<Detector>),
    Segmenter(Box<Segmenter>),
}

impl Network {
    pub fn new(parameters: &Parameters, description: &Description) -> Result<Self> {
        let config = ModelConfig(description.clone());
        Ok(match description.architecture.task() {
            Task::ClassMaps => Self::Segmenter(Segmenter::new(parameters, &config)?.into()),
            _ => Self::Detector(Detector::new(parameters, &config)?.into()),
        })
    }

    pub fn config(&self) -> &ModelConfig {
        match self {
            Self::Detector(detector) => detector.config(),
            Self::Segmenter(segmenter) => segmenter.config(),
        }
    }
}

/// Whether a weight's values are tied to which classes there are.
pub fn is_of_classes(name: &str) -> bool {
    ["box_predictor.", "head.classes.", "head.deltas.", ".score.", ".enlarge.", "crf."]
        .iter()
        .any(|part| name.contains(part))
}
