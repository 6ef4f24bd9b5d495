//! `cargo xtask wheel`, and the tests of the Python package.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use crate::commands::{output, root, run, target_directory, without_own_variables};

const SOURCES: [&str; 3] = ["crates/python/build", "crates/python/retake", "xtask/python"];
const TESTS: &str = "tests/python";

/// Builds the release wheel into `target/wheels`, and returns its path.
pub(crate) fn wheel() -> Result<PathBuf> {
    output(Command::new("python3").args(["-m", "pip", "--version"]))
        .context("building the wheel needs `python3`, at 3.10 or later, with pip")?;
    // The wheel is tagged for the oldest glibc that it runs on.
    let settings = ["--config-settings", "build-args=--compatibility pypi"];
    build(Command::new("python3"), &settings, &target_directory()?.join("wheels"))
}

/// Has the pip of `python` build a wheel, which replaces those in `directory`.
fn build(mut python: Command, settings: &[&str], directory: &Path) -> Result<PathBuf> {
    fs::create_dir_all(directory)?;
    wheels_in(directory)?.iter().try_for_each(fs::remove_file)?;
    python.args(["-m", "pip", "wheel", "--verbose", "--no-deps", "."]).args(settings);
    run(without_own_variables(&mut python).current_dir(root()).arg("--wheel-dir").arg(directory))?;
    wheels_in(directory)?.pop().context("pip has built no wheel")
}

fn wheels_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut wheels = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("retake_sandbox-") {
            wheels.push(entry.path());
        }
    }
    Ok(wheels)
}

/// The environment that `.ci/install-tools` makes, with pytest, the linters and the frameworks.
struct Tools(PathBuf);

impl Tools {
    const NEED: &str = "`python`, from `.ci/install-tools`";

    fn find() -> Option<Self> {
        let all = env::var_os("RETAKE_TEST_TOOLS").unwrap_or("/opt/retake-test-tools".into());
        let folder = Path::new(&all).join("python");
        folder.join("installed").exists().then_some(Self(folder))
    }

    fn python(&self) -> Result<Command> {
        let programs = self.0.join("bin");
        let path = env::var_os("PATH").unwrap_or_default();
        let mut python = Command::new(programs.join("python"));
        python.env("PATH", env::join_paths([programs].into_iter().chain(env::split_paths(&path)))?);
        python.current_dir(root());
        Ok(python)
    }

    /// Makes an environment in `directory` that has `wheel`, and sees these tools. Returns its Python.
    fn environment_with(&self, wheel: &Path, directory: &Path) -> Result<PathBuf> {
        run(self.python()?.args(["-m", "venv", "--without-pip"]).arg(directory))?;
        let python = directory.join("bin/python");
        let mut pip = self.python()?;
        pip.args(["-m", "pip", "--python"]).arg(&python);
        run(pip.args(["install", "--quiet", "--no-index"]).arg(wheel))?;
        let packages = |python: &mut Command| {
            output(python.args(["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]))
        };
        let own = packages(&mut Command::new(&python))?;
        fs::write(Path::new(own.trim()).join("tools.pth"), packages(&mut self.python()?)?)?;
        Ok(python)
    }
}

/// Runs the tests if this machine has the tools, and else says that they are skipped.
pub(crate) fn test_if_possible() -> Result<()> {
    if Tools::find().is_some() {
        // The tests spend much of their time waiting.
        return test(&["--numprocesses", "3", "--dist", "worksteal"]);
    }
    ensure!(env::var_os("CI").is_none(), "skipped in CI: {TESTS} needs {}", Tools::NEED);
    eprintln!("test {TESTS} ... ignored, needs {}", Tools::NEED);
    Ok(())
}

/// Installs a debug wheel outside the checkout, and runs pytest on it with `arguments`.
pub(crate) fn test(arguments: &[&str]) -> Result<()> {
    let Some(tools) = Tools::find() else { bail!("the Python tests need {}", Tools::NEED) };
    let settings = ["--no-build-isolation", "--no-index", "--config-settings", "profile=dev"];
    let wheel = build(tools.python()?, &settings, &target_directory()?.join("debug/wheels"))?;
    // Some tests run without root, so every user must be able to read it.
    let parent =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir()?;
    let mut pytest = Command::new(tools.environment_with(&wheel, parent.path())?);
    without_own_variables(&mut pytest).current_dir(root()).args(["-m", "pytest"]).args(arguments);
    pytest.env("RETAKE_TEST_WHEEL", wheel).env("CARGO_TARGET_DIR", target_directory()?);
    run(pytest.env("PYTHONDONTWRITEBYTECODE", "1"))
}

/// Runs ruff on all of the Python, and mypy on all but the tests.
pub(crate) fn lint() -> Result<()> {
    let Some(tools) = Tools::find() else { bail!("linting Python needs {}", Tools::NEED) };
    run(tools.python()?.args(["-m", "ruff", "check"]).args(SOURCES).arg(TESTS))?;
    run(tools.python()?.args(["-m", "ruff", "format", "--check"]).args(SOURCES).arg(TESTS))?;
    run(tools.python()?.args(["-m", "mypy", "--strict"]).args(SOURCES))
}
