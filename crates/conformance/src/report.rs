//! How each case ended.

use std::fmt;

/// How one case ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The backend did what the specification says.
    Passed,
    /// The case was not tried, for this reason. That says nothing about the backend.
    NotApplicable(String),
    /// This went wrong.
    Failed(String),
}

/// The verdict of every case. `Display` gives one line for each, and the totals.
#[derive(Clone, Debug)]
pub struct Report {
    verdicts: Vec<(&'static str, Verdict)>,
}

impl Report {
    pub(crate) fn new() -> Self {
        Self { verdicts: Vec::new() }
    }

    pub(crate) fn add(&mut self, case: &'static str, verdict: Verdict) {
        self.verdicts.push((case, verdict));
    }

    /// Each case's name and verdict, in the order in which they ran.
    pub fn verdicts(&self) -> impl Iterator<Item = (&'static str, &Verdict)> {
        self.verdicts.iter().map(|(case, verdict)| (*case, verdict))
    }

    /// The names of the cases that failed.
    pub fn failed(&self) -> Vec<&'static str> {
        self.cases_with(|verdict| matches!(verdict, Verdict::Failed(_)))
    }

    /// The names of the cases that did not apply.
    pub fn not_applicable(&self) -> Vec<&'static str> {
        self.cases_with(|verdict| matches!(verdict, Verdict::NotApplicable(_)))
    }

    fn cases_with(&self, is_wanted: fn(&Verdict) -> bool) -> Vec<&'static str> {
        self.verdicts().filter(|(_, verdict)| is_wanted(verdict)).map(|(case, _)| case).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (case, verdict) in self.verdicts() {
            match verdict {
                Verdict::Passed => writeln!(f, "{case}: passed")?,
                Verdict::NotApplicable(reason) => writeln!(f, "{case}: does not apply: {reason}")?,
                Verdict::Failed(cause) => writeln!(f, "{case}: FAILED: {cause}")?,
            }
        }
        let passed = self.cases_with(|verdict| *verdict == Verdict::Passed).len();
        let failed = self.failed().len();
        let not_applicable = self.not_applicable().len();
        write!(f, "{passed} passed, {failed} failed, {not_applicable} not applicable")
    }
}

#[cfg(test)]
mod tests {
    use super::{Report, Verdict};

    #[test]
    fn a_case_that_does_not_apply_is_not_counted_as_passed() {
        let mut report = Report::new();
        report.add("one", Verdict::Passed);
        report.add("two", Verdict::NotApplicable("it takes no SQL".into()));
        report.add("three", Verdict::Failed("the value is wrong".into()));
        assert_eq!(
            report.to_string(),
            "one: passed\n\
             two: does not apply: it takes no SQL\n\
             three: FAILED: the value is wrong\n\
             1 passed, 1 failed, 1 not applicable"
        );
    }
}
