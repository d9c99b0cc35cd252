//! What the values of a data set's masks stand for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use png::ColorType;

use super::stored::Stored;
use super::{IGNORED, voc_colour};
use crate::data::files::Files;
use crate::data::text;

/// In the order in which they are preferred.
const FILES: [&str; 9] = [
    "labelmap.txt",
    "label_colors.txt",
    "class_dict.csv",
    "colormap.txt",
    "_classes.csv",
    "classes.csv",
    "class_names.txt",
    "classes.txt",
    "labels.txt",
];

#[derive(Debug, Default, PartialEq)]
pub struct Legend {
    pub names: BTreeMap<u8, String>,
    /// With none, a mask's values are its labels.
    pub colours: BTreeMap<[u8; 3], u8>,
    /// Only the names' order gives their labels.
    is_list: bool,
}

impl Legend {
    pub fn find(files: &Files) -> Result<Self> {
        let of_name = |&wanted: &&str| Vec::from_iter(files.unpaired(|name| name == wanted));
        let paths = FILES.iter().map(of_name).find(|paths| !paths.is_empty()).unwrap_or_default();
        let Some((first, others)) = paths.split_first() else { return Ok(Self::default()) };
        let legend = text::parse(first, Self::parse)?;
        for other in others {
            let agrees = text::parse(other, Self::parse)? == legend;
            ensure!(
                agrees,
                "{} and {} name the classes differently",
                first.display(),
                other.display()
            );
        }
        Ok(legend)
    }

    pub fn of_colours(colours: impl IntoIterator<Item = [u8; 3]>) -> Self {
        Self { colours: colours.into_iter().zip(0..=255).collect(), ..Self::default() }
    }

    /// A list may leave out the background: then it has one name too few for the masks' labels.
    pub fn fit_to(&mut self, labels: &[u8]) {
        let has_background =
            self.names.values().any(|name| name.to_lowercase().contains("background"));
        let count = self.names.len();
        let last = labels.iter().rfind(|&&label| label != IGNORED || labels.len() == 2);
        let last = last.map_or(0, |&label| if label == IGNORED { 1 } else { usize::from(label) });
        if self.is_list && !has_background && last == count {
            self.names = (0..=255)
                .zip(
                    ["background".into()]
                        .into_iter()
                        .chain(std::mem::take(&mut self.names).into_values()),
                )
                .collect();
        }
        if labels == [0, IGNORED]
            && self.names.len() == 2
            && let Some(name) = self.names.remove(&1)
        {
            self.names.insert(IGNORED, name);
        }
    }

    /// A line has a name, and a colour or a label or neither.
    fn parse(text: &str) -> Result<Self> {
        let lines = text::lines(text).filter(|(line, _)| *line != "__ignore__");
        let mut rows = Vec::from_iter(lines.map(|(line, number)| (row(line), number)));
        // A table's header has no numbers.
        let has_numbers = rows.iter().any(|((_, numbers), _)| !numbers.is_empty());
        let is_header = |(name, numbers): &(String, Vec<u32>)| {
            numbers.is_empty()
                && (has_numbers
                    || ["name", "class", "label", "class_name"].contains(&&*name.to_lowercase()))
        };
        if rows.first().is_some_and(|(row, _)| is_header(row)) {
            rows.remove(0);
        }
        ensure!(rows.len() <= 256, "it has {} classes, but masks may have 256", rows.len());
        let mut legend = Self { is_list: !has_numbers && !rows.is_empty(), ..Self::default() };
        for (index, ((name, numbers), line)) in (0..=255).zip(rows) {
            let bytes: Option<Vec<u8>> =
                numbers.iter().map(|&number| number.try_into().ok()).collect();
            let (label, colour) = match bytes.as_deref() {
                Some([]) => (index, None),
                Some(&[label]) => (label, None),
                Some(&[red, green, blue]) => (index, Some([red, green, blue])),
                Some(&[label, red, green, blue]) => (label, Some([red, green, blue])),
                _ => anyhow::bail!(
                    "line {line} is not a name with a label or a colour, from 0 to 255"
                ),
            };
            let is_new = colour.is_none_or(|colour| legend.colours.insert(colour, label).is_none());
            ensure!(
                is_new,
                "line {line} gives a second class the colour {:?}",
                colour.unwrap_or_default()
            );
            legend.names.insert(label, text::decoded(&name)?.into());
        }
        Ok(legend)
    }

    /// The label of each of a mask's values.
    pub fn labels(&self, stored: &Stored) -> Result<Vec<u8>> {
        if self.colours.is_empty() {
            return stored.labels();
        }
        let colours = stored.bytes();
        let label = |colour: &[u8; 3]| {
            let is_void = [[255; 3], voc_colour(IGNORED)].contains(colour);
            self.colours.get(colour).copied().or(is_void.then_some(IGNORED))
        };
        let Some(unknown) = colours.iter().position(|colour| label(colour).is_none()) else {
            return Ok(colours.iter().filter_map(label).collect());
        };
        // CVAT writes its colour map beside plain labels too.
        let is_plain = stored.format.kind == ColorType::Indexed
            || colours.iter().all(|&[r, g, b]| r == g && g == b);
        let is_named = |labels: &Vec<u8>| {
            labels.iter().all(|label| *label == IGNORED || self.names.contains_key(label))
        };
        stored.labels().ok().filter(|labels| is_plain && is_named(labels)).with_context(|| {
            format!(
                "{} has the colour {:?}, which the colour map lacks",
                stored.first_with(unknown),
                colours[unknown]
            )
        })
    }
}

/// A line's name and its numbers.
fn row(line: &str) -> (String, Vec<u32>) {
    let field = |text: &str| {
        let text = text.trim().trim_matches('"');
        text.strip_suffix(".0")
            .filter(|whole| whole.parse::<u32>().is_ok())
            .unwrap_or(text)
            .to_owned()
    };
    let fields = |text: &str, at: &[char]| Vec::from_iter(text.split(at).map(field));
    // CVAT's `name:red,green,blue:parts:actions`, whose name may be a number.
    if let [name, colour, ..] = &fields(line, &[':'])[..]
        && let Ok(numbers) = fields(colour, &[','])
            .iter()
            .filter(|field| !field.is_empty())
            .map(|field| field.parse())
            .collect()
    {
        return (name.clone(), numbers);
    }
    if let Some((label, name)) =
        line.split_once(':').and_then(|(label, name)| Some((label.trim().parse().ok()?, name)))
    {
        return (name.trim().into(), vec![label]);
    }
    let starts_with_colour =
        line.split_whitespace().take_while(|word| word.parse::<u8>().is_ok()).count() >= 3;
    let is_table = line.contains([',', ';', '\t']) && !starts_with_colour;
    let all = fields(line, if is_table { &[',', ';', '\t'] } else { &[' ', '\t'] });
    let (mut numbers, words): (Vec<_>, Vec<_>) = all
        .iter()
        .filter(|field| !field.is_empty())
        .partition(|field| field.parse::<u32>().is_ok());
    // A name such as `class 1` keeps its number.
    if !is_table && numbers.len() < 3 {
        return (line.into(), Vec::new());
    }
    let name = match words[..] {
        // A number for a name comes before a colour in a table, and otherwise last.
        [] if is_table && numbers.len() == 4 => numbers.remove(0).clone(),
        [] if numbers.len() % 2 == 0 => numbers.pop().cloned().unwrap_or_default(),
        _ => Vec::from_iter(words.into_iter().map(String::as_str)).join(" "),
    };
    (name, numbers.iter().filter_map(|field| field.parse().ok()).collect())
}
