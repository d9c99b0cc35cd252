//! The flags that `inspect`, `train` and `eval` share.

use std::str::FromStr;

use crate::Error;
use crate::cli::console::plain;
use crate::data::{DataOptions, Format};

pub const DATA_HELP: &str = "A folder of labelled photos, a data.yaml, or a COCO JSON file";

#[derive(clap::Args)]
pub struct Reading {
    /// Which labels to read, where more than one format fits: coco, yolo, voc, dota, labelme or
    /// masks
    #[arg(long, value_parser = parse::<Format>)]
    format: Option<Format>,
}

impl Reading {
    pub fn options(&self) -> DataOptions {
        DataOptions::new().format(self.format)
    }
}

/// One of the library's names, for clap.
pub fn parse<T: FromStr<Err = Error>>(text: &str) -> anyhow::Result<T> {
    text.parse().map_err(plain)
}
