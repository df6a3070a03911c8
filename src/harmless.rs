//! Makes other people's text, such as job and user names, stay text wherever it is shown.

use std::borrow::Cow;

/// For a terminal or a log: control characters, and those that reverse the text, are spelled out.
pub fn terminal(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_display) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if steers_display(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    Cow::Owned(safe)
}

/// For HTML and SVG, between tags or inside a quoted attribute.
pub fn markup(text: &str) -> String {
    const ENTITIES: [(char, &str); 5] =
        [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    ENTITIES.iter().fold(terminal(text).into_owned(), |safe, (c, entity)| safe.replace(*c, entity))
}

/// For a CSV cell, which a spreadsheet would run if it began like a formula. Quoting is the writer's job.
pub fn csv_cell(text: &str) -> Cow<'_, str> {
    let safe = terminal(text);
    if safe.trim_start().starts_with(['=', '+', '-', '@']) { Cow::Owned(format!("'{safe}")) } else { safe }
}

fn steers_display(c: char) -> bool {
    // The last two are not allowed in XML.
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_are_unchanged() {
        assert_eq!(terminal("zoë 研究"), "zoë 研究");
        assert_eq!(markup("zoë 研究"), "zoë 研究");
        assert_eq!(csv_cell("j-doe"), "j-doe");
    }

    #[test]
    fn hostile_names_stay_text() {
        assert_eq!(terminal("a\x1b[2J\n\u{202e}"), r"a\u{1b}[2J\n\u{202e}");
        assert_eq!(markup("<b a=\"1\">&'"), "&lt;b a=&quot;1&quot;&gt;&amp;&#39;");
        assert_eq!(csv_cell("=1+1"), "'=1+1");
    }
}
