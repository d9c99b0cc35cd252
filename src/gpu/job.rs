//! How an operator describes one kernel's work to the runtime.

use std::sync::Arc;

use super::plan::{OfTile, View};
use super::region::Region;
use super::status::Reporter;
use super::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::Result;

/// A value for a member of a shader's `Params`.
pub(crate) trait Param {
    fn words(self) -> Vec<u32>;
}

macro_rules! scalar_params {
    ($($type:ty => $word:expr),*) => {$(
        impl Param for $type {
            fn words(self) -> Vec<u32> {
                vec![$word(self)]
            }
        }
    )*};
}

// Sizes are checked to fit 31 bits when tensors and options are made. Signed values are passed
// in two's complement, so a shader may read them as `i32` or let `u32` arithmetic wrap.
scalar_params!(
    u32 => u32::from, bool => u32::from, f32 => f32::to_bits,
    usize => |value| value as u32, i64 => |value| value as u32
);

impl<T: Param, const N: usize> Param for [T; N] {
    fn words(self) -> Vec<u32> {
        self.into_iter().flat_map(Param::words).collect()
    }
}

impl Param for Span {
    fn words(self) -> Vec<u32> {
        [self.start, self.end].words()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    Update,
}

pub(super) struct Operand<'a> {
    pub name: &'static str,
    pub storage: Option<&'a Storage>,
    pub access: Access,
}

/// A job with its number of axes erased.
pub(super) struct Description<'a> {
    pub call: Call<'a>,
    pub kernel: Kernel,
    pub axes: Vec<Axis>,
    pub operands: Vec<Operand<'a>>,
    pub views: Vec<View<'a>>,
    pub params: Vec<(&'static str, Vec<u32>)>,
    pub reporter: Option<Reporter>,
    pub may_stage: bool,
}

/// One kernel over `N` axes. The runtime cuts it to fit the device, so the shader works on any
/// tile of those axes, in the coordinates of the whole.
///
/// Everything is matched to the shader by name. An axis fills the `Span` of its name in `Params`.
/// An operand fills the binding of its name, and the `Window` of that name. `first` and `last`
/// are 1 in the launches that start and end the summed axes. Names that the shader does not
/// declare are ignored.
#[must_use]
pub(crate) struct Job<'a, const N: usize>(pub(super) Description<'a>);

impl<'a> Call<'a> {
    pub fn job<const N: usize>(self, kernel: Kernel, axes: [Axis; N]) -> Job<'a, N> {
        Job(Description {
            call: self,
            kernel,
            axes: axes.to_vec(),
            operands: Vec::new(),
            views: Vec::new(),
            params: Vec::new(),
            reporter: None,
            may_stage: true,
        })
    }
}

fn of_tile<'a, const N: usize, T>(function: impl Fn([Span; N]) -> T + 'a) -> OfTile<'a, T> {
    Box::new(move |tile| function(std::array::from_fn(|axis| tile[axis])))
}

impl<'a, const N: usize> Job<'a, N> {
    pub fn param(mut self, name: &'static str, value: impl Param) -> Self {
        self.0.params.push((name, value.words()));
        self
    }

    /// An input, seen as an array of `dims`, of which a tile touches the box that `touched` gives.
    ///
    /// `dims` count elements of the shader's array, such as `vec4`s. They may be spans, for
    /// scratch that holds only that box of a larger whole. An absent input is bound to a
    /// placeholder, which the shader must not read.
    pub fn read<const RANK: usize>(
        self,
        name: &'static str,
        storage: impl Into<Option<&'a Storage>>,
        dims: [impl Into<Span>; RANK],
        touched: impl Fn([Span; N]) -> [Span; RANK] + 'a,
    ) -> Self {
        self.operand(Operand { name, storage: storage.into(), access: Access::Read }, dims, touched)
    }

    /// An output. The launch that is `first` must write all of its box; later ones may read it.
    pub fn write<const RANK: usize>(
        self,
        name: &'static str,
        storage: impl Into<Option<&'a Storage>>,
        dims: [impl Into<Span>; RANK],
        touched: impl Fn([Span; N]) -> [Span; RANK] + 'a,
    ) -> Self {
        self.operand(
            Operand { name, storage: storage.into(), access: Access::Write },
            dims,
            touched,
        )
    }

    /// An output that keeps its contents wherever the kernel does not write.
    pub fn update<const RANK: usize>(
        self,
        name: &'static str,
        storage: impl Into<Option<&'a Storage>>,
        dims: [impl Into<Span>; RANK],
        touched: impl Fn([Span; N]) -> [Span; RANK] + 'a,
    ) -> Self {
        self.operand(
            Operand { name, storage: storage.into(), access: Access::Update },
            dims,
            touched,
        )
    }

    fn operand<const RANK: usize>(
        mut self,
        operand: Operand<'a>,
        dims: [impl Into<Span>; RANK],
        touched: impl Fn([Span; N]) -> [Span; RANK] + 'a,
    ) -> Self {
        let present = operand.storage.is_some();
        let touched = of_tile(move |tile| {
            Region::new(if present { touched(tile) } else { [Span::all(0); RANK] })
        });
        self.0.views.push(View {
            held: Region::new(dims.map(Into::into)),
            words_per_element: 1,
            touched,
        });
        self.0.operands.push(operand);
        self
    }

    /// Reads the first eight `status` words of each launch in which the shader set any, once it
    /// has run. An error propagates to the launch's outputs and all that is computed from them.
    ///
    /// `report` runs on whichever thread next waits or flushes, and must not use the device. It
    /// warns through a [`Caller`](crate::notice::Caller).
    pub fn on_report(
        mut self,
        report: impl Fn(&[u32]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.0.reporter = Some(Arc::new(move |words| match &words[..8] {
            [0, 0, 0, 0, 0, 0, 0, 0] => Ok(()),
            words => report(words),
        }));
        self
    }

    /// Plans the launches and records them. They run later, in order.
    pub fn run(self, cost: impl Fn([Span; N]) -> Cost + 'a) -> Result<()> {
        self.0.execute(&of_tile(cost))
    }
}
