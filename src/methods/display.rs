//! Printing a tensor's values.

use std::fmt;

use crate::{DType, Result, Tensor, ops};

/// A larger tensor shows only the ends of its axes, and no more elements than this.
const MAX_SHOWN: usize = 1000;
/// The most positions that are shown at each end of an axis.
const EDGE: usize = 3;
/// More digits than the smallest `f32` needs. Formatting panics on lengths past 65,535.
const MAX_PRECISION: usize = 60;

/// Waits for the tensor, and shows its values in nested brackets, or else the error that reading
/// them gave. A precision, as in `{:.3}`, applies to each float.
///
/// Of more than 1,000 elements, only those at the ends of each axis are read back and shown, and
/// the shape follows. `Debug` shows only the shape and the type, and never waits.
///
/// ```
/// use inbounds::{Gpu, Tensor};
///
/// let x = Tensor::from_slice(&Gpu::new()?, [2, 2], &[1.0f32, -2.5, 30.0, 0.25])?;
/// assert_eq!(x.to_string(), "[[ 1.0, -2.5],\n [30.0, 0.25]]");
/// assert_eq!(format!("{:.2}", x.sum(..)?), "28.75");
/// # Ok::<(), inbounds::Error>(())
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = shown_axes(self);
        let precision = f.precision().map(|digits| digits.min(MAX_PRECISION));
        let cells = match read_cells(self, &axes, precision) {
            Ok(cells) => cells,
            Err(error) => return write!(f, "{self:?} cannot be read: {error}"),
        };
        if self.is_empty() {
            return write!(f, "[] {self:?}");
        }
        let width = cells.iter().map(String::len).chain(f.width()).max().unwrap_or(0);
        Grid { axes: &axes, width }.write(f, 0, &cells)?;
        if cells.len() < self.len() { write!(f, "\n{self:?}") } else { Ok(()) }
    }
}

/// An axis of which the first and the last `edge` positions are shown.
#[derive(Clone, Copy)]
struct ShownAxis {
    size: usize,
    edge: usize,
}

impl ShownAxis {
    fn len(self) -> usize {
        self.size.min(2 * self.edge)
    }

    fn positions(self) -> impl Iterator<Item = usize> {
        let skipped = self.size - self.len();
        (0..self.len()).map(move |at| if at < self.edge { at } else { at + skipped })
    }

    fn has_gap_before(self, at: usize) -> bool {
        at == self.edge && self.len() < self.size
    }
}

fn shown_axes(tensor: &Tensor) -> Vec<ShownAxis> {
    let with_edge = |edge| tensor.shape().iter().map(move |&size| ShownAxis { size, edge });
    let fits = |&edge: &usize| with_edge(edge).map(ShownAxis::len).product::<usize>() <= MAX_SHOWN;
    let edge = match tensor.len() {
        ..=MAX_SHOWN => MAX_SHOWN,
        _ => (1..=EDGE).rev().find(fits).unwrap_or(1),
    };
    with_edge(edge).collect()
}

/// The text of each shown element, in row-major order.
fn read_cells(
    tensor: &Tensor,
    axes: &[ShownAxis],
    precision: Option<usize>,
) -> Result<Vec<String>> {
    let mut shown = tensor.detached();
    if tensor.len() > MAX_SHOWN {
        let indices = axes.iter().fold(vec![0], |outer: Vec<i32>, axis| {
            let inner =
                |&start: &i32| axis.positions().map(move |at| start * axis.size as i32 + at as i32);
            outer.iter().flat_map(inner).collect()
        });
        let indices = Tensor::from_slice(tensor.gpu(), [indices.len()], &indices)?;
        shown = ops::gather(&shown.reshape([tensor.len()])?, 0, &indices)?;
    }
    let float = |value: &f32| match precision {
        Some(digits) => format!("{value:.digits$}"),
        None => format!("{value:?}"),
    };
    Ok(match tensor.dtype() {
        DType::F32 => shown.to_vec()?.iter().map(float).collect(),
        DType::I32 => shown.to_vec()?.iter().map(i32::to_string).collect(),
    })
}

/// NumPy's layout: a line for each row, and a blank line more for each further axis that ends.
struct Grid<'a> {
    axes: &'a [ShownAxis],
    width: usize,
}

impl Grid<'_> {
    fn write(&self, f: &mut fmt::Formatter<'_>, depth: usize, cells: &[String]) -> fmt::Result {
        let Some(axis) = self.axes.get(depth) else {
            return write!(f, "{:>width$}", cells[0], width = self.width);
        };
        let separator = match self.axes.len() - depth - 1 {
            0 => ", ".into(),
            inner => format!(",{}{}", "\n".repeat(inner), " ".repeat(depth + 1)),
        };
        f.write_str("[")?;
        for (at, part) in cells.chunks(cells.len() / axis.len()).enumerate() {
            if at > 0 {
                f.write_str(&separator)?;
            }
            if axis.has_gap_before(at) {
                write!(f, "...{separator}")?;
            }
            self.write(f, depth + 1, part)?;
        }
        f.write_str("]")
    }
}
