//! Builds the stand-ins for NVIDIA's libraries, and makes cudarc find them.

use std::ffi::{CString, c_char, c_int, c_void};
use std::process::Command;
use std::sync::Once;

use testkit::cuda::driver::{Card, Device};

pub const NAME: &str = "CPU shim";

/// cudarc asks first for `libNAME.so`, and the loader answers with a loaded library of that name.
/// So the stand-ins are used even where the real ones are installed.
#[allow(unsafe_code)]
fn load(source: &str, name: &str) {
    unsafe extern "C" {
        fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    }
    const RTLD_NOW: c_int = 2;

    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let library = folder.path().join(name);
    let compiler = std::env::var("CXX").unwrap_or_else(|_| "c++".into());
    let status = Command::new(&compiler)
        .args([
            "-std=c++17",
            "-O1",
            "-shared",
            "-fPIC",
            "-pthread",
            "-Wall",
            "-Wno-unknown-pragmas",
        ])
        .arg(format!("-Wl,-soname,{name}"))
        .arg(format!("{}/tests/cuda/shim/{source}", env!("CARGO_MANIFEST_DIR")))
        .args(["-ldl", "-o"])
        .arg(&library)
        .status()
        .unwrap_or_else(|error| {
            panic!("these tests need {compiler}; install g++ or set CXX: {error}")
        });
    assert!(status.success(), "{source} does not compile");
    let path = CString::new(library.into_os_string().into_encoded_bytes()).unwrap();
    // SAFETY: the library has just been built from this repository's source.
    assert!(!unsafe { dlopen(path.as_ptr(), RTLD_NOW) }.is_null(), "{name} does not load");
}

pub fn install() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        load("driver.cpp", "libcuda.so");
        load("cublas.cpp", "libcublas.so");
        load("cudnn.cpp", "libcudnn.so");
    });
}

pub fn device() -> Device {
    install();
    Device::open(&Card { name: NAME.into(), pci_address: None }).unwrap()
}
