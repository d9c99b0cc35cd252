//! The `inbounds` command.

fn main() -> std::process::ExitCode {
    inbounds::cli::main(std::env::args_os())
}
