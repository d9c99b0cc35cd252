//! The checked sizes of a convolution.

use super::options::Settings;
use crate::Result;
use crate::gpu::Call;
use crate::tensor::MAX_ELEMENTS;

/// A convolution from `input` to `output`. A transposed one is described by the convolution whose
/// input gradient it is. Pairs are (rows, columns), and channels are counted per group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Geometry {
    pub images: usize,
    pub groups: usize,
    pub input_channels: usize,
    pub output_channels: usize,
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub taps: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// The input cell under the first tap of the first output: minus the padding.
    pub origin: [i64; 2],
}

impl Geometry {
    /// A product of matrices: `rows` weights of `depth` values, on an image of one row of `columns`.
    pub fn matrix_product(rows: usize, depth: usize, columns: usize) -> Self {
        Self {
            images: 1,
            groups: 1,
            input_channels: depth,
            output_channels: rows,
            input: [1, columns],
            output: [1, columns],
            taps: [1; 2],
            stride: [1; 2],
            dilation: [1; 2],
            origin: [0; 2],
        }
    }

    pub(super) fn of_conv(
        call: Call<'_>,
        input: &[usize],
        weight: &[usize],
        settings: &Settings,
    ) -> Result<Self> {
        let [images, channels, height, width] = call.sizes("input", input, ["N", "C", "H", "W"])?;
        let [filters, depth, rows, columns] =
            call.sizes("weight", weight, ["K", "C / groups", "R", "S"])?;
        let reach = check_settings(call, weight, [rows, columns], settings)?;
        let Settings { groups, padding, stride, .. } = *settings;
        if channels % groups != 0 || filters % groups != 0 {
            return Err(call.bad_shape(format!(
                "groups {groups} must divide both the {channels} channels of input {input:?} \
                 and the {filters} filters of weight {weight:?}"
            )));
        }
        if depth != channels / groups {
            let expected = depth as u64 * groups as u64;
            let grouped = if groups > 1 { format!(" in {groups} groups") } else { String::new() };
            return Err(call.bad_shape(format!(
                "weight {weight:?} expects {expected} input channels{grouped}, but input {input:?} has {channels}"
            )));
        }
        let size = [height, width];
        let padded = [0, 1]
            .map(|axis| (size[axis] + padding.before[axis]).saturating_add(padding.after[axis]));
        check_extent(call, "the padded input", padded)?;
        if (0..2).any(|axis| reach[axis] > padded[axis]) {
            return Err(call.bad_shape(format!(
                "weight {weight:?} spans {reach:?} cells, but input {input:?} with padding {padding} \
                 has only {padded:?}; use a larger input or more padding"
            )));
        }
        let output = [0, 1].map(|axis| (padded[axis] - reach[axis]) / stride[axis] + 1);
        call.element_count(&[images, filters, output[0], output[1]])?;
        Ok(Self::new(images, [depth, filters / groups], [size, output], [rows, columns], settings))
    }

    pub(super) fn of_transposed(
        call: Call<'_>,
        input: &[usize],
        weight: &[usize],
        settings: &Settings,
        output_padding: [usize; 2],
    ) -> Result<Self> {
        let [images, channels, height, width] = call.sizes("input", input, ["N", "C", "H", "W"])?;
        let [expected, filters, rows, columns] =
            call.sizes("weight", weight, ["C", "K / groups", "R", "S"])?;
        let reach = check_settings(call, weight, [rows, columns], settings)?;
        let Settings { groups, padding, stride, .. } = *settings;
        if expected != channels {
            return Err(call.bad_shape(format!(
                "weight {weight:?} expects {expected} input channels, but input {input:?} has {channels}"
            )));
        }
        if channels % groups != 0 {
            return Err(call.bad_shape(format!(
                "groups {groups} must divide the {channels} channels of input {input:?}"
            )));
        }
        let size = [height, width];
        if size.contains(&0) {
            return Err(call
                .bad_shape(format!("input {input:?} must have at least one row and one column")));
        }
        let whole = [0, 1].map(|axis| {
            let moved = (size[axis] - 1).saturating_mul(stride[axis]);
            moved.saturating_add(reach[axis]).saturating_add(output_padding[axis])
        });
        check_extent(call, "the output before cropping", whole)?;
        let output = [0, 1]
            .map(|axis| whole[axis].saturating_sub(padding.before[axis] + padding.after[axis]));
        if output.contains(&0) {
            return Err(call.bad_shape(format!(
                "padding {padding} crops all of the {whole:?} output of input {input:?}; use less padding"
            )));
        }
        call.element_count(&[images, filters.saturating_mul(groups), output[0], output[1]])?;
        Ok(Self::new(
            images,
            [filters, channels / groups],
            [output, size],
            [rows, columns],
            settings,
        ))
    }

    fn new(
        images: usize,
        [input_channels, output_channels]: [usize; 2],
        [input, output]: [[usize; 2]; 2],
        taps: [usize; 2],
        settings: &Settings,
    ) -> Self {
        let Settings { groups, stride, dilation, padding, .. } = *settings;
        let origin = padding.before.map(|cells| -(cells as i64));
        Self {
            images,
            groups,
            input_channels,
            output_channels,
            input,
            output,
            taps,
            stride,
            dilation,
            origin,
        }
    }

    pub fn input_shape(&self) -> [usize; 4] {
        [self.images, self.groups * self.input_channels, self.input[0], self.input[1]]
    }

    pub fn output_shape(&self) -> [usize; 4] {
        [self.images, self.groups * self.output_channels, self.output[0], self.output[1]]
    }

    pub fn weight_shape(&self) -> [usize; 4] {
        [self.groups * self.output_channels, self.input_channels, self.taps[0], self.taps[1]]
    }

    /// The input with its groups apart.
    pub(super) fn input_dims(&self) -> [usize; 5] {
        [self.images, self.groups, self.input_channels, self.input[0], self.input[1]]
    }

    /// The output with its groups apart.
    pub(super) fn output_dims(&self) -> [usize; 5] {
        [self.images, self.groups, self.output_channels, self.output[0], self.output[1]]
    }

    /// The weights of one output channel.
    pub(super) fn terms(&self) -> usize {
        self.input_channels * self.taps[0] * self.taps[1]
    }

    /// The output pixels of all images.
    pub(super) fn pixels(&self) -> usize {
        self.images * self.output[0] * self.output[1]
    }

    /// For a layer with too few filters to fill a tile, such as a detector's head: the layer with
    /// its input and output swapped. That layer's weight gradient is this one's, transposed and
    /// flipped.
    pub(super) fn with_roles_swapped(&self) -> Option<Self> {
        let Self { input_channels, output_channels, taps, dilation, origin, .. } = *self;
        let narrow = output_channels <= 16
            && input_channels >= 32
            && output_channels * taps[0] * taps[1] >= 64;
        (narrow && self.groups == 1 && self.stride == [1; 2]).then(|| Self {
            input_channels: output_channels,
            output_channels: input_channels,
            input: self.output,
            output: self.input,
            origin: [0, 1].map(|axis| -origin[axis] - ((taps[axis] - 1) * dilation[axis]) as i64),
            ..*self
        })
    }

    pub(super) fn is_plain_3x3(&self) -> bool {
        self.taps == [3; 2] && self.stride == [1; 2] && self.dilation == [1; 2]
    }

    /// Where each output pixel reads only the input pixel at its own place, the same convolution
    /// on images of one long row, which leaves no lane idle at the ends of rows.
    pub(super) fn flattened(&self) -> Option<Self> {
        let pointwise = self.taps == [1; 2] && self.stride == [1; 2] && self.origin == [0; 2];
        let row = [1, self.input[0] * self.input[1]];
        (pointwise && self.input == self.output).then_some(Self {
            input: row,
            output: row,
            ..*self
        })
    }
}

/// Returns the cells that the dilated kernel spans.
fn check_settings(
    call: Call<'_>,
    weight: &[usize],
    taps: [usize; 2],
    settings: &Settings,
) -> Result<[usize; 2]> {
    let Settings { stride, dilation, padding, groups, .. } = *settings;
    for (name, values) in [("stride", &stride[..]), ("dilation", &dilation), ("groups", &[groups])]
    {
        let shown = || if let [one] = values { one.to_string() } else { format!("{values:?}") };
        if values.contains(&0) {
            return Err(call.bad_argument(format!("{name} is {}, but must be at least 1", shown())));
        }
        if values.iter().any(|&value| value > MAX_ELEMENTS) {
            return Err(
                call.too_large(format!("{name} {} is past the limit of {MAX_ELEMENTS}", shown()))
            );
        }
    }
    if [padding.before, padding.after].as_flattened().iter().any(|&cells| cells > MAX_ELEMENTS) {
        return Err(
            call.too_large(format!("padding {padding} is past the limit of {MAX_ELEMENTS}"))
        );
    }
    if taps.contains(&0) {
        return Err(
            call.bad_shape(format!("weight {weight:?} must have at least one row and one column"))
        );
    }
    Ok([0, 1].map(|axis| (taps[axis] - 1).saturating_mul(dilation[axis]).saturating_add(1)))
}

fn check_extent(call: Call<'_>, what: &str, extent: [usize; 2]) -> Result<()> {
    if extent.iter().any(|&cells| cells > MAX_ELEMENTS) {
        return Err(call.too_large(format!(
            "{what} would be {extent:?} cells, past the limit of {MAX_ELEMENTS} a side; \
             use less padding, stride or dilation"
        )));
    }
    Ok(())
}
