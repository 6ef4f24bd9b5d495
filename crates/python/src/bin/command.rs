//! The `retake` binary that goes into the wheel.

fn main() -> std::process::ExitCode {
    retake_cli::main()
}
