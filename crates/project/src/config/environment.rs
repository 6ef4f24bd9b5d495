//! The variables that a project's own programs get: this process's, and those in its `.env`.

use std::path::Path;

use retake::{Error, ErrorKind, Result, Secret};
use retake_sandbox_core::{Url, text};

use super::{file::read_text, variables::process_variable};

/// The values of the variable `name`: first this process's, and then the one in the project's `.env`.
pub(crate) fn project_variable(project: &Path, name: &str) -> Result<Vec<String>> {
    let mut values = Vec::from_iter(process_variable(name));
    let file = project.join(".env");
    // A Python environment is often a directory of that name.
    if file.is_file() {
        let text = read_text(&file)?;
        // Each program reads such files in its own way, so a line that cannot be read here is no error.
        let is_readable =
            |line: &&str| dotenvy::from_read_iter(line.as_bytes()).all(|it| it.is_ok());
        let lines = text.split(['\r', '\n']).map(str::trim_end);
        let readable = lines.filter(is_readable).collect::<Vec<_>>().join("\n");
        let assignments = dotenvy::from_read_iter(readable.as_bytes()).flatten();
        values.extend(assignments.filter(|(key, _)| key == name).map(|(_, value)| value).last());
    }
    values.retain(|value| !value.is_empty());
    Ok(values)
}

/// The password that the variable `name` holds, alone or within a URL. A URL counts only if it leads
/// to the same server as `location`, if that is given.
pub(crate) fn password_from(project: &Path, name: &str, location: Option<&Url>) -> Result<Secret> {
    let values = project_variable(project, name)?;
    let is_set = !values.is_empty();
    for value in values {
        let Some(url) = Url::parse(&value) else { return Ok(Secret::new(value)) };
        if location.is_none_or(|location| location.authority == url.authority)
            && let Some(secret) = url.secret
        {
            return Ok(secret);
        }
    }
    let problem = if is_set { "has no password for this server" } else { "is not set" };
    let hint = format!("Set it, in the environment or in {}.", text::path(project.join(".env")));
    Err(Error::new(ErrorKind::NotFound, format!("the variable {name} {problem}")).with_hint(hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_however_its_lines_end() {
        let project = tempfile::tempdir().unwrap();
        for end in ["\n", "\r\n", "\r", " \t\n", "\u{a0}\n"] {
            let text = format!("not a line{end}A=1{end}export RETAKE_TEST_URL=a:${{A}}{end}");
            std::fs::write(project.path().join(".env"), text).unwrap();
            assert_eq!(project_variable(project.path(), "RETAKE_TEST_URL").unwrap(), ["a:1"]);
        }
    }
}
