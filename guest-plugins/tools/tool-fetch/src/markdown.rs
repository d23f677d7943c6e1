//! Turns an HTML page into Markdown, which takes far fewer tokens.

use htmd::{
    HtmlToMarkdown,
    element_handler::{Element, HandlerResult, Handlers},
    options::{BulletListMarker, NestingDepthLimit, Options},
};

use crate::table;

/// The converter recurses, so a deeper page could overflow the stack.
const MAX_DEPTH: usize = 256;
/// The parser's time grows with the square of the depth, so a page that seems to have this many
/// elements open at once is not parsed at all.
const MAX_UNCLOSED: usize = 5000;
/// The elements that often have no end tag, and yet do not nest.
const SELF_ENDING: &str =
    "area br col dd dt hr img input li link meta option p source td th tr wbr";

/// Stands for a backslash that is no escape, until the escapes are gone. No page's text has it.
const BACKSLASH: &str = "\0";

/// Returns None if the page is nested too deeply.
pub fn convert(html: &str) -> Option<String> {
    if seems_too_deep(html) {
        return None;
    }
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .scripting_enabled(false)
        .skip_tags(vec!["script", "style", "svg", "template", "iframe"])
        .add_handler(vec!["a"], link)
        .add_handler(vec!["img"], image)
        .add_handler(vec!["table"], table::convert)
        .add_handler(vec!["sup", "sub", "del", "s", "strike"], marked)
        .add_handler(vec!["pre", "code"], code);
    converter.build().convert(html).ok().map(|markdown| unescape(&markdown))
}

/// Removes the escapes that only a renderer needs. A model would copy them into names and URLs.
fn unescape(markdown: &str) -> String {
    let (mut plain, mut characters) = (String::new(), markdown.chars().peekable());
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|next| character == '\\' && "\\&_$<[]~".contains(*next));
        plain.push(escaped.unwrap_or(character));
    }
    plain.replace(BACKSLASH, "\\")
}

fn code(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    handlers.fallback(element).map(|code| code.content.replace('\\', BACKSLASH).into())
}

/// Marks text that is raised, lowered or struck out, which would mean something else as plain text.
/// The tags stay where Markdown has no mark: its `~~` works neither in code nor across blocks.
fn marked(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let inside = handlers.walk_children_content(element.node, element.context);
    let text = inside.trim();
    let marked = match element.tag {
        _ if text.is_empty() => return Some(inside.into()),
        tag @ ("sup" | "sub") => format!("<{tag}>{text}</{tag}>"),
        _ if element.context.literal || text.contains('\n') => format!("<del>{text}</del>"),
        _ => format!("~~{text}~~"),
    };
    Some(with_spaces_of(&inside, &marked))
}

/// Puts the white space that surrounds `original` around `text`.
fn with_spaces_of(original: &str, text: &str) -> HandlerResult {
    let before = &original[..original.len() - original.trim_start().len()];
    let after = &original[original.trim_end().len()..];
    format!("{before}{text}{after}").into()
}

/// Leaves out a link's title, unless it has no text. Of a link that is in code, or that leads to
/// nothing else to fetch, only the text is kept.
fn link(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let inside = handlers.walk_children(element.node, element.context);
    let attribute =
        |name| element.node.attr(name).map(|value| value.trim().replace('\\', BACKSLASH));
    let Some(target) = attribute("href").filter(|_| !element.context.literal) else {
        return Some(inside);
    };
    if ["#", "javascript:", "data:"].iter().any(|start| target.starts_with(start)) {
        let is_heading_mark = matches!(inside.content.trim(), "#" | "\\#" | "§" | "¶");
        return (!is_heading_mark).then_some(inside);
    }
    let text = match inside.content.trim() {
        "" => attribute("title").or_else(|| attribute("aria-label"))?,
        text => text.split_whitespace().collect::<Vec<_>>().join(" "),
    };
    Some(with_spaces_of(&inside.content, &format!("[{text}]({})", target.replace(' ', "%20"))))
}

/// Keeps only the description of an image whose bytes are in the page.
fn image(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    match element.node.attr("src").is_some_and(|source| source.starts_with("data:")) {
        true => element.node.attr("alt").map(|description| (&*description).into()),
        false => handlers.fallback(element),
    }
}

/// Estimates the depth by counting start tags and end tags.
fn seems_too_deep(html: &str) -> bool {
    let mut open = 0usize;
    html.split('<').skip(1).any(|tag| {
        let rest = tag.strip_prefix('/').unwrap_or(tag);
        let name = rest.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        let is_empty = tag.split('>').next().is_some_and(|inside| inside.ends_with('/'));
        if !name.is_empty()
            && !is_empty
            && !SELF_ENDING.split(' ').any(|own| own.eq_ignore_ascii_case(name))
        {
            open = if tag.starts_with('/') { open.saturating_sub(1) } else { open + 1 };
        }
        open > MAX_UNCLOSED
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raised_lowered_and_struck_text_stays_apart_from_its_neighbours() {
        for (html, markdown) in [
            ("2<sup>31</sup>-1", "2<sup>31</sup>-1"),
            ("log<sub class=x>2 </sub>8<sup></sup>", "log<sub>2</sub> 8"),
            ("2<sup>2<sup>n</sup></sup>", "2<sup>2<sup>n</sup></sup>"),
            ("<code>2<sup>31</sup></code>", "`2<sup>31</sup>`"),
            ("<del>$10</del> $5", "~~$10~~ $5"),
            ("<s>a </s>b <strike>c</strike>", "~~a~~ b ~~c~~"),
            ("<del><p>a<p>b</p></del>c", "<del>a\n\nb</del>\n\nc"),
            ("<pre>x = <del>1</del>2</pre>", "```\nx = <del>1</del>2\n```"),
        ] {
            assert_eq!(convert(html).unwrap(), markdown);
        }
    }
}
