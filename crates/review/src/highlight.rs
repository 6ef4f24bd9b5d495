//! Colouring source code, in the terminal's own palette so that it suits any background.

use std::{path::Path, sync::LazyLock};

use ratatui::{
    style::{Color, Style},
    text::Span,
};
use syntect::{easy::HighlightLines, highlighting::Theme, parsing::SyntaxSet};
use two_face::theme::EmbeddedThemeName;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);
static THEME: LazyLock<Theme> =
    LazyLock::new(|| two_face::theme::extra().get(EmbeddedThemeName::Ansi).clone());

/// A longer line, as in a minified file, could take seconds.
const LONGEST_LINE: usize = 500;

/// Colours the lines of one stretch of a file, in their order.
pub(crate) struct Highlighter(HighlightLines<'static>);

impl Highlighter {
    /// `None` if the language of `path` is not known.
    pub(crate) fn for_file(path: &Path) -> Option<Self> {
        let mut names = [path.file_name(), path.extension()].into_iter().flatten();
        let syntax = names.find_map(|name| SYNTAXES.find_syntax_by_extension(name.to_str()?))?;
        Some(Self(HighlightLines::new(syntax, &THEME)))
    }

    /// `None` if the line is to stay plain.
    pub(crate) fn line(&mut self, text: &str) -> Option<Vec<Span<'static>>> {
        if text.len() > LONGEST_LINE {
            return None;
        }
        let pieces = self.0.highlight_line(text, &SYNTAXES).ok()?;
        let span = |(style, text): (syntect::highlighting::Style, &str)| {
            // In this theme, no opacity means that the red value is a number in the palette.
            let colour = if style.foreground.a == 0 {
                Color::Indexed(style.foreground.r)
            } else {
                Color::Reset
            };
            Span::styled(text.to_owned(), Style::new().fg(colour))
        };
        Some(pieces.into_iter().map(span).collect())
    }
}
