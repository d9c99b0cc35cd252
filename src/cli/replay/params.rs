//! A case's `params`, each of which must be read by the operator's adapter.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

/// A value of the right type that the library's own types rule out, such as a negative stride.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Inexpressible(String);

pub struct Params {
    unread: Map<String, Value>,
    known: Vec<&'static str>,
    /// Held back until all are read, so that it cannot hide a fault in the case itself.
    inexpressible: Option<Inexpressible>,
}

impl Params {
    pub fn parse(json: &str) -> Result<Self> {
        let unread = serde_json::from_str(&quote_non_finite(json))
            .context("`params` must be a JSON object")?;
        Ok(Self { unread, known: Vec::new(), inexpressible: None })
    }

    /// Fails if a param went unread, or else if one was [`Inexpressible`].
    pub fn finish(self) -> Result<()> {
        if let Some(name) = self.unread.keys().next() {
            bail!("unknown param {name:?}; this op takes {}", self.known.join(", "));
        }
        self.inexpressible.map_or(Ok(()), |error| Err(error.into()))
    }

    /// Reads a param that may be absent or null.
    pub fn optional<T: Param>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.known.push(name);
        let Some(value) = self.unread.remove(name).filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        let fault = || format!("param {name:?} is {value}, but must be {}", T::expected());
        match T::read(&value) {
            Ok(read) => Ok(Some(read)),
            Err(Fault::WrongType) => bail!(fault()),
            Err(Fault::OutOfRange) => {
                self.inexpressible.get_or_insert_with(|| Inexpressible(fault()));
                Ok(Some(T::STAND_IN))
            }
        }
    }

    pub fn required<T: Param>(&mut self, name: &'static str) -> Result<T> {
        self.optional(name)?.with_context(|| format!("param {name:?} is missing"))
    }

    pub fn or<T: Param>(&mut self, name: &'static str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// Reads one of several words. The first is the default.
    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Result<T> {
        let word = self.optional::<String>(name)?;
        Ok(word.map_or(choices[0].1, |word| self.chosen(name, &word, choices)))
    }

    /// Reads one of several words, with no default.
    pub fn required_choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<T> {
        let word = self.required::<String>(name)?;
        Ok(self.chosen(name, &word, choices))
    }

    fn chosen<T: Copy>(&mut self, name: &str, word: &str, choices: &[(&str, T)]) -> T {
        let chosen = choices.iter().find(|(choice, _)| *choice == word).unwrap_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(choice, _)| choice).collect();
            let fault = format!("param {name:?} is {word:?}, but must be one of {words:?}");
            self.inexpressible.get_or_insert(Inexpressible(fault));
            &choices[0]
        });
        chosen.1
    }
}

pub enum Fault {
    WrongType,
    OutOfRange,
}

/// A type that a param can have.
pub trait Param: Sized {
    /// Lets the adapter read on past a value that is out of range. It never reaches the library.
    const STAND_IN: Self;
    fn expected() -> String;
    fn read(value: &Value) -> Result<Self, Fault>;
}

impl Param for usize {
    const STAND_IN: Self = 0;

    fn expected() -> String {
        "a whole number, not negative".into()
    }

    fn read(value: &Value) -> Result<Self, Fault> {
        let whole =
            value.as_f64().filter(|number| number.fract() == 0.0).ok_or(Fault::WrongType)?;
        let wide = value.as_u64().map_or(whole as i128, i128::from);
        wide.try_into().map_err(|_| Fault::OutOfRange)
    }
}

impl<const N: usize> Param for [usize; N] {
    const STAND_IN: Self = [0; N];

    fn expected() -> String {
        format!("a list of {N} whole numbers, none negative")
    }

    fn read(value: &Value) -> Result<Self, Fault> {
        let items = value.as_array().filter(|items| items.len() == N).ok_or(Fault::WrongType)?;
        let (mut list, mut in_range) = ([0; N], Ok(()));
        for (slot, item) in list.iter_mut().zip(items) {
            match usize::read(item) {
                Ok(number) => *slot = number,
                Err(Fault::WrongType) => return Err(Fault::WrongType),
                Err(fault) => in_range = Err(fault),
            }
        }
        in_range.map(|()| list)
    }
}

impl Param for Vec<[usize; 2]> {
    const STAND_IN: Self = Vec::new();

    fn expected() -> String {
        "a list of pairs of whole numbers, none negative".into()
    }

    fn read(value: &Value) -> Result<Self, Fault> {
        value.as_array().ok_or(Fault::WrongType)?.iter().map(Param::read).collect()
    }
}

impl Param for f64 {
    const STAND_IN: Self = 0.0;

    fn expected() -> String {
        "a number".into()
    }

    fn read(value: &Value) -> Result<Self, Fault> {
        let non_finite = NON_FINITE.iter().find(|(word, _)| value == word).map(|pair| pair.1);
        non_finite.or(value.as_f64()).ok_or(Fault::WrongType)
    }
}

impl Param for bool {
    const STAND_IN: Self = false;

    fn expected() -> String {
        "true or false".into()
    }

    fn read(value: &Value) -> Result<Self, Fault> {
        value.as_bool().ok_or(Fault::WrongType)
    }
}

impl Param for String {
    const STAND_IN: Self = String::new();

    fn expected() -> String {
        "a string".into()
    }

    fn read(value: &Value) -> Result<Self, Fault> {
        value.as_str().map(Into::into).ok_or(Fault::WrongType)
    }
}

const NON_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

/// Python's `json.dumps` writes these words bare, which is not JSON.
fn quote_non_finite(json: &str) -> String {
    let pieces = json.split_inclusive([':', ',', '}']).map(|piece| {
        let word = piece.trim_end_matches([',', '}']).trim();
        match NON_FINITE.iter().any(|(known, _)| *known == word) {
            true => piece.replacen(word, &format!("\"{word}\""), 1),
            false => piece.to_owned(),
        }
    });
    pieces.collect()
}
