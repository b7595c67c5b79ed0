//! Only the terminal's own colours, and no backgrounds, so that light and dark themes both
//! work without being detected. Colour never carries a meaning alone.

use ratatui::style::Style;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dim();
pub(crate) const ASIDE: Style = Style::new().dim().italic();
pub(crate) const ACCENT: Style = Style::new().cyan();
pub(crate) const SELECTED: Style = Style::new().cyan().bold();
pub(crate) const SHELL: Style = Style::new().magenta();
pub(crate) const GOOD: Style = Style::new().green();
pub(crate) const BAD: Style = Style::new().red();
/// For marks, not words: it is hard to read on white.
pub(crate) const WARNING: Style = Style::new().yellow();
