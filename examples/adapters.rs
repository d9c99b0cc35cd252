//! Lists this machine's adapters, best first, and exits with 1 if it has none.

use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    let adapters = inbounds::Gpu::adapters();
    for adapter in &adapters {
        let _ = writeln!(std::io::stdout(), "{adapter}: {}", adapter.driver);
    }
    if adapters.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
