//! cuDNN's convolution: each of its algorithms, in each layout and precision.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fmt;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use cudarc::cudnn::result as dnn;
use cudarc::cudnn::sys::{
    self, cudnnConvolutionBwdDataAlgo_t as Data, cudnnConvolutionBwdFilterAlgo_t as Filter,
    cudnnConvolutionFwdAlgo_t as Forward, cudnnDataType_t as DataType, cudnnMathType_t as Math,
    cudnnTensorFormat_t as Format,
};

use super::driver::{Buffer, Device, Work, element_count};
use super::geometry::{Direction, Geometry};
use super::precision::Precision;

/// An algorithm that wants more scratch than this is not tried.
const MOST_WORKSPACE: usize = 2 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Nchw,
    Nhwc,
}

#[derive(Clone, Copy, Debug)]
pub enum Algorithm {
    Forward(Forward),
    Data(Data),
    Filter(Filter),
}

impl Algorithm {
    fn all(direction: Direction) -> Vec<Self> {
        match direction {
            Direction::Forward => Vec::from(
                [
                    Forward::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                    Forward::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
                    Forward::CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
                    Forward::CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD,
                    Forward::CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED,
                    Forward::CUDNN_CONVOLUTION_FWD_ALGO_FFT,
                    Forward::CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING,
                ]
                .map(Self::Forward),
            ),
            Direction::InputGradient => Vec::from(
                [
                    Data::CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                    Data::CUDNN_CONVOLUTION_BWD_DATA_ALGO_0,
                    Data::CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD,
                    Data::CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED,
                    Data::CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT,
                    Data::CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING,
                ]
                .map(Self::Data),
            ),
            Direction::WeightGradient => Vec::from(
                [
                    Filter::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
                    Filter::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0,
                    Filter::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3,
                    Filter::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED,
                    Filter::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT,
                    Filter::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING,
                ]
                .map(Self::Filter),
            ),
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{self:?}");
        f.write_str(name.rsplit("ALGO_").next().unwrap_or(&name).trim_end_matches(')'))
    }
}

/// A handle or descriptor, destroyed when dropped.
struct Owned<T: Copy>(T, unsafe fn(T) -> dnn::CudnnResult<()>);

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        let _ = unsafe { self.1(self.0) };
    }
}

pub struct Cudnn<'a> {
    device: &'a Device,
    handle: Owned<sys::cudnnHandle_t>,
    pub version: usize,
}

impl<'a> Cudnn<'a> {
    pub fn open(device: &'a Device) -> Result<Self> {
        // SAFETY: this loads NVIDIA's own library. Every other call would panic without it.
        ensure!(unsafe { sys::is_culib_present() }, "cuDNN is not on the library path");
        let version = dnn::get_version();
        // Older releases number their statuses otherwise.
        ensure!(version >= 90_000, "cuDNN is version {version}, but must be 9 or later");
        let handle = dnn::create_handle().context("cuDNN would not start")?;
        Ok(Self { device, handle: Owned(handle, dnn::destroy_handle), version })
    }

    /// `operands` are in NCHW, and as [`Direction::roles`] orders them.
    pub fn convolution(
        &'a self,
        geometry: Geometry,
        direction: Direction,
        operands: [&[f32]; 2],
        precision: Precision,
        layout: Layout,
    ) -> Result<Rc<Convolution<'a>>> {
        geometry.check()?;
        let shapes = direction.roles(geometry.shapes());
        let upload = |index: usize| {
            let (values, [_, channels, height, width]) = (operands[index], shapes[index]);
            ensure!(values.len() == element_count(shapes[index])?, "an operand has the wrong size");
            let values = layout.transpose(values.to_vec(), channels, height * width);
            precision.upload(self.device, &values)
        };
        let (data, math) = match precision {
            Precision::Strict => (DataType::CUDNN_DATA_FLOAT, Math::CUDNN_FMA_MATH),
            // With `ALLOW_CONVERSION`, cuDNN might round f32 tensors to f16 instead.
            Precision::Tf32 => (DataType::CUDNN_DATA_FLOAT, Math::CUDNN_DEFAULT_MATH),
            Precision::Half => (DataType::CUDNN_DATA_HALF, Math::CUDNN_TENSOR_OP_MATH),
        };
        let format = match layout {
            Layout::Nchw => Format::CUDNN_TENSOR_NCHW,
            Layout::Nhwc => Format::CUDNN_TENSOR_NHWC,
        };
        let tensor = || {
            dnn::create_tensor_descriptor().map(|raw| Owned(raw, dnn::destroy_tensor_descriptor))
        };
        let (x, y) = (tensor()?, tensor()?);
        let w = Owned(dnn::create_filter_descriptor()?, dnn::destroy_filter_descriptor);
        let conv =
            Owned(dnn::create_convolution_descriptor()?, dnn::destroy_convolution_descriptor);
        let [input, weight, output] = geometry.shapes().map(|shape| shape.map(|size| size as i32));
        let [pad, stride, dilation] = [geometry.padding, geometry.stride, geometry.dilation]
            .map(|pair| pair.map(|size| size as i32));
        // SAFETY: the descriptors have just been made.
        unsafe {
            dnn::set_tensor4d_descriptor(x.0, format, data, input)?;
            dnn::set_tensor4d_descriptor(y.0, format, data, output)?;
            dnn::set_filter4d_descriptor(w.0, data, format, weight)?;
            dnn::set_convolution2d_descriptor(
                conv.0,
                pad[0],
                pad[1],
                stride[0],
                stride[1],
                dilation[0],
                dilation[1],
                sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION,
                DataType::CUDNN_DATA_FLOAT,
            )?;
            dnn::set_convolution_group_count(conv.0, geometry.groups as i32)?;
            dnn::set_convolution_math_type(conv.0, math)?;
        }
        let (operands, target) = ([upload(0)?, upload(1)?], shapes[2]);
        Ok(Rc::new(Convolution {
            cudnn: self,
            x,
            w,
            y,
            conv,
            direction,
            precision,
            layout,
            operands,
            target,
        }))
    }
}

impl Layout {
    /// For NHWC, transposes each matrix of `rows` × `columns` in `values`.
    fn transpose(self, values: Vec<f32>, rows: usize, columns: usize) -> Vec<f32> {
        if self == Self::Nchw || values.is_empty() {
            return values;
        }
        let mut transposed = Vec::with_capacity(values.len());
        for matrix in values.chunks(rows * columns) {
            for column in 0..columns {
                transposed.extend(matrix[column..].iter().step_by(columns));
            }
        }
        transposed
    }
}

/// One direction of a convolution, with its operands on the device.
pub struct Convolution<'a> {
    cudnn: &'a Cudnn<'a>,
    x: Owned<sys::cudnnTensorDescriptor_t>,
    w: Owned<sys::cudnnFilterDescriptor_t>,
    y: Owned<sys::cudnnTensorDescriptor_t>,
    conv: Owned<sys::cudnnConvolutionDescriptor_t>,
    direction: Direction,
    precision: Precision,
    layout: Layout,
    operands: [Rc<Buffer>; 2],
    target: [usize; 4],
}

impl<'a> Convolution<'a> {
    /// The algorithms that cuDNN offers for it, each with the bytes of scratch that it needs.
    pub fn algorithms(&self) -> Vec<(Algorithm, usize)> {
        let (handle, x, w, y, conv) =
            (self.cudnn.handle.0, self.x.0, self.w.0, self.y.0, self.conv.0);
        // SAFETY: the handle and the descriptors are alive.
        let workspace = |algorithm| unsafe {
            match algorithm {
                Algorithm::Forward(a) => {
                    dnn::get_convolution_forward_workspace_size(handle, x, w, conv, y, a)
                }
                Algorithm::Data(a) => {
                    dnn::get_convolution_backward_data_workspace_size(handle, w, y, conv, x, a)
                }
                Algorithm::Filter(a) => {
                    dnn::get_convolution_backward_filter_workspace_size(handle, x, y, conv, w, a)
                }
            }
        };
        (Algorithm::all(self.direction).into_iter())
            .filter_map(|algorithm| Some((algorithm, workspace(algorithm).ok()?)))
            .filter(|&(_, bytes)| bytes <= MOST_WORKSPACE)
            .collect()
    }

    /// Takes one of [`Self::algorithms`].
    pub fn prepare(self: &Rc<Self>, (algorithm, bytes): (Algorithm, usize)) -> Result<Call<'a>> {
        let device = self.cudnn.device;
        let target = self.precision.allocate(device, element_count(self.target)?)?;
        Ok(Call { of: self.clone(), algorithm, workspace: device.allocate(bytes)?, target })
    }
}

pub struct Call<'a> {
    of: Rc<Convolution<'a>>,
    algorithm: Algorithm,
    workspace: Rc<Buffer>,
    target: Rc<Buffer>,
}

impl Work for Call<'_> {
    fn launch(&self) -> Result<()> {
        let of = &self.of;
        let (handle, x, w, y, conv) = (of.cudnn.handle.0, of.x.0, of.w.0, of.y.0, of.conv.0);
        let [a, b, target, scratch] =
            [&of.operands[0], &of.operands[1], &self.target, &self.workspace].map(|b| b.pointer());
        let bytes = self.workspace.bytes;
        // The scales are f32 for f16 tensors too.
        let [one, zero] = [&1f32, &0f32].map(|scale| std::ptr::from_ref(scale).cast::<c_void>());
        // SAFETY: each buffer has the size of its descriptor, and the scratch what cuDNN asked for.
        let status = unsafe {
            match self.algorithm {
                Algorithm::Forward(algorithm) => dnn::convolution_forward(
                    handle, one, x, a, w, b, conv, algorithm, scratch, bytes, zero, y, target,
                ),
                Algorithm::Data(algorithm) => dnn::convolution_backward_data(
                    handle, one, w, b, y, a, conv, algorithm, scratch, bytes, zero, x, target,
                ),
                Algorithm::Filter(algorithm) => dnn::convolution_backward_filter(
                    handle, one, x, a, y, b, conv, algorithm, scratch, bytes, zero, w, target,
                ),
            }
        };
        Ok(status?)
    }

    fn result(&self) -> Result<Vec<f32>> {
        let values = self.of.precision.download(&self.target)?;
        let [_, channels, height, width] = self.of.target;
        Ok(self.of.layout.transpose(values, height * width, channels))
    }
}
