fn main() -> std::process::ExitCode {
    ramet::cli::main()
}
