//! The operating system, as far as retake needs it.
