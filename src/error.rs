//! The one error type.

use std::fmt;
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

/// A result whose error is this library's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. After any error but [`Error::DeviceLost`] and [`Error::Forked`], the device
/// still works. An error reaches only the thread that caused it.
///
/// `op` names the function that was called, and `message` gives the values and the way out:
///
/// ```text
/// conv2d: weight [64, 32, 3, 3] expects 32 input channels, but input [1, 3, 600, 1000] has 3
/// ```
///
/// wgpu panics on some driver errors. Those panics become errors too, unless the program is built
/// with `panic = "abort"`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are described above")]
pub enum Error {
    /// No adapter exists, none matches the one asked for, or it would not open.
    #[error("{message}")]
    #[non_exhaustive]
    NoAdapter { message: String },

    /// Shapes do not fit the operator or each other.
    #[error("{op}: {message}")]
    #[non_exhaustive]
    Shape { op: &'static str, message: String },

    /// A tensor has the wrong element type.
    #[error("{op}: {message}")]
    #[non_exhaustive]
    DType { op: &'static str, message: String },

    /// An option or an environment variable has a value that makes no sense.
    #[error("{op}: {message}")]
    #[non_exhaustive]
    InvalidArgument { op: &'static str, message: String },

    /// A tensor holds a value that the operator cannot use. The device finds this while it
    /// works, so the error comes when a result that depends on the value is read.
    #[error("{op}: {message}")]
    #[non_exhaustive]
    InvalidData { op: &'static str, message: String },

    /// A size is past one of the library's stated limits.
    #[error("{op}: {message}")]
    #[non_exhaustive]
    TooLarge { op: &'static str, message: String },

    /// Tensors of one call are on different devices.
    #[error("{op}: {message}")]
    #[non_exhaustive]
    WrongDevice { op: &'static str, message: String },

    /// The call needs more memory than the device's budget has left. All figures are bytes.
    #[error(
        "{op}: over the memory budget: {requested} bytes asked for, {in_use} in use, \
         {allowed} allowed; drop tensors, use smaller ones, or raise INBOUNDS_MEMORY_BUDGET"
    )]
    #[non_exhaustive]
    Budget { op: &'static str, requested: u64, in_use: u64, allowed: u64 },

    /// The budget allowed an allocation, but the driver or the host refused it.
    #[error(
        "{op}: out of memory: the system refused {requested} bytes; \
         drop tensors, use smaller ones, or close other programs"
    )]
    /// The budget allowed an allocation, but the driver or the host refused it. If the driver runs
    /// out of memory within a submission, the error is [`Error::DeviceLost`] instead.
    #[non_exhaustive]
    OutOfMemory { op: &'static str, requested: u64 },

    /// The device was reset or removed, or stopped answering. Its tensors are gone, so open a new
    /// [`Gpu`](crate::Gpu). Work that the driver killed counts as a loss, even if the driver calls
    /// it finished. So does a wait that passes the [timeout](crate::GpuOptions::timeout).
    ///
    /// Until the loss is noticed, an operator may still return a tensor. Reading it gives this
    /// error, and never stale data. A device that is still busy after its loss is leaked when it is
    /// dropped, since closing it could hang or abort.
    #[error("the device was lost ({reason}); open a new Gpu and upload the data again")]
    #[non_exhaustive]
    DeviceLost { reason: String },

    /// This process was forked from one that had opened a device or listed the adapters. No driver
    /// survives that, so no device works here, old or new. The parent's still do.
    #[error(
        "this process was forked after a GPU driver was loaded, and cannot use a GPU; start it \
         by spawning, or fork before the first Gpu is opened"
    )]
    /// This process was forked from one that had opened a device or listed the adapters. No driver
    /// survives a fork, so no device works here, old or new. The parent's still do. Spawn the child
    /// instead, or fork first.
    #[non_exhaustive]
    Forked {},

    /// A kernel did not compile.
    #[error("kernel {kernel}: {message}")]
    #[non_exhaustive]
    Shader { kernel: String, message: String },

    /// The checker saw a kernel use `index` in `buffer`, an array, vector or matrix of `length`
    /// elements. The error comes when a result that depends on that launch is read.
    #[error("kernel {kernel}: {message}")]
    #[non_exhaustive]
    OutOfRange { kernel: String, buffer: String, index: i64, length: u64, message: String },

    /// The checker saw that element `index` of `buffer` was read, but never written.
    #[error("kernel {kernel}: {message}")]
    #[non_exhaustive]
    Unwritten { kernel: String, buffer: String, index: u64, message: String },

    /// A kernel's loops ran past its limit or the driver's. The error comes when a result that
    /// depends on that launch is read.
    #[error("kernel {kernel}: {message}")]
    #[non_exhaustive]
    LoopLimit { kernel: String, message: String },

    /// A file is missing, damaged or cannot be written.
    #[error("{op}: {}: {message}", path.display())]
    #[non_exhaustive]
    File { op: &'static str, path: PathBuf, message: String },

    /// A model is damaged, or breaks the rules of its format.
    #[error("invalid model: {message}")]
    #[non_exhaustive]
    Model { message: String },

    /// A model needs something that this library does not offer. If that is operators,
    /// `operators` names them all.
    #[error("unsupported model: {message}")]
    #[non_exhaustive]
    Unsupported { operators: Vec<String>, message: String },

    /// An error of your own, made with [`Error::custom`].
    #[error(transparent)]
    #[non_exhaustive]
    Custom { error: CustomError },

    /// The driver refused something valid, or this library has a bug.
    #[error("{op}: {message}; please report this, with the output of `inbounds doctor`")]
    #[non_exhaustive]
    Internal { op: &'static str, message: String },
}

impl Error {
    /// An error of your own, or a message, for a [gradient rule](crate::custom::with_gradient) or
    /// any other function that returns this library's [`Result`].
    ///
    /// ```
    /// use inbounds::Error;
    ///
    /// let mine = "seven".parse::<u32>().unwrap_err();
    /// let Error::Custom { error, .. } = Error::custom(mine.clone()) else { unreachable!() };
    /// assert_eq!(error.downcast_ref(), Some(&mine));
    /// ```
    pub fn custom(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Custom { error: CustomError(Arc::new(AssertUnwindSafe(error.into()))) }
    }

    /// Whether a plan that needs less memory could succeed.
    pub(crate) fn is_memory_pressure(&self) -> bool {
        matches!(self, Self::Budget { .. } | Self::OutOfMemory { .. })
    }
}

/// A vector of zeros, or [`Error::OutOfMemory`] where `vec!` would abort the process.
pub(crate) fn zeroed<T: bytemuck::Pod>(op: &'static str, len: usize) -> Result<Vec<T>> {
    let requested = len.saturating_mul(size_of::<T>()) as u64;
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { op, requested })
}

/// Parses `text` as the one of `all` that prints so. Case is ignored, and `_` may stand for `-`.
pub(crate) fn one_of<T: Copy + fmt::Display>(op: &'static str, text: &str, all: &[T]) -> Result<T> {
    let names = Vec::from_iter(all.iter().map(T::to_string));
    let found = names.iter().position(|name| name.eq_ignore_ascii_case(&text.replace('_', "-")));
    found.map(|index| all[index]).ok_or_else(|| Error::InvalidArgument {
        op,
        message: format!("{text:?} is none of {}", names.join(", ")),
    })
}

/// The error that was given to [`Error::custom`]. It dereferences to that error, for
/// `downcast_ref`. It equals only its own clones.
#[derive(Clone)]
pub struct CustomError(Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>);

impl Deref for CustomError {
    type Target = dyn std::error::Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0.0
    }
}

impl PartialEq for CustomError {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for CustomError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl fmt::Display for CustomError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&**self, f)
    }
}

impl std::error::Error for CustomError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        (**self).source()
    }
}
