//! Finds all the simple commands in a line of bash, however deeply they are nested.

use rable::{Node, NodeKind};

/// A limit on nesting that is well above what real commands use. It is needed because the parser is
/// recursive, and slow on nested substitutions.
const MAX_NESTING: usize = 12;
/// The limit for a line with backquotes, in which each level can take the parser four times as long.
const MAX_NESTING_WITH_BACKQUOTES: usize = 6;
const MAX_DEPTH: usize = 100;
/// How many closing characters are tried in looking for the end of one substitution.
const MAX_ENDS: usize = 32;
/// Programs that run their arguments as a command, after options of their own.
const WRAPPERS: &str = "builtin busybox chronic chrt command doas env exec find flock ionice nice nohup \
    parallel setsid stdbuf strace sudo taskset time timeout unbuffer watch xargs";
/// Programs that add arguments to the command that they run.
const FEEDERS: &str = "parallel xargs";
/// How many arguments are tried as a wrapped command or a subcommand. Options and assignments are
/// skipped and do not count.
const MAX_CANDIDATES: usize = 32;
/// Programs that run an argument, or their input, as shell code.
const SHELLS: &str = "bash dash eval ksh sh su trap zsh";

/// Why a line was not understood.
#[derive(Debug)]
pub struct Unparsed(pub String);

/// Each command that `line` could run, as its unquoted words with one space between them. A command
/// is also listed as it reads without a wrapper such as `sudo`, without its program's folder, and
/// without the options before its subcommand, as in `git -C app push`.
pub fn commands(line: &str) -> Result<Vec<String>, Unparsed> {
    let mut finder = Finder::default();
    finder.line(line)?;
    Ok(finder.found)
}

#[derive(Default)]
struct Finder {
    found: Vec<String>,
    depth: usize,
}

fn is_arithmetic(part: &Node) -> bool {
    matches!(part.kind, NodeKind::ArithmeticExpansion { .. } | NodeKind::ArithDeprecated { .. })
}

fn could_be_command(word: &str) -> bool {
    let is_assignment = word.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
    !word.starts_with('-') && !is_assignment
}

fn is_in(list: &str, program: &str) -> bool {
    list.split_whitespace().any(|listed| listed == program)
}

/// The deepest nesting of substitutions in `line`, including those inside quotes.
fn nesting(line: &str) -> usize {
    // For each open bracket of the two kinds, whether it starts a substitution.
    let (mut round, mut curly, mut most) = (Vec::new(), Vec::new(), 0);
    for (at, bracket) in line.match_indices(['(', ')', '{', '}']) {
        let open = if matches!(bracket, "(" | ")") { &mut round } else { &mut curly };
        match bracket {
            "(" | "{" => open.push(line[..at].ends_with(['$', '<', '>']) || open.len() > MAX_DEPTH),
            _ => drop(open.pop()),
        }
        let open = round.iter().chain(&curly);
        most = most.max(open.filter(|is_substitution| **is_substitution).count());
        if most > MAX_NESTING {
            break;
        }
    }
    most
}

fn parse(line: &str) -> Result<Vec<Node>, Unparsed> {
    let limit = if line.contains('`') { MAX_NESTING_WITH_BACKQUOTES } else { MAX_NESTING };
    if nesting(line) > limit {
        return Err(Unparsed("it is nested too deeply".into()));
    }
    // The line may turn on `extglob`, which changes what parses.
    rable::parse(line, line.contains("extglob")).map_err(|error| Unparsed(error.to_string()))
}

/// Returns each suffix of `arguments` that could start with the subcommand. We do not know which
/// options take a value, so a word after an option may be either its value or the subcommand.
fn after_options(arguments: &[String]) -> impl Iterator<Item = &[String]> {
    let is_option = |at: usize| arguments[at].starts_with('-');
    (1..arguments.len())
        .take_while(move |&at| is_option(at - 1) || (at > 1 && is_option(at - 2)))
        .filter(|&at| could_be_command(&arguments[at]))
        .take(MAX_CANDIDATES)
        .map(|at| &arguments[at..])
}

/// A word without its quotes and escapes. Expansions stay as they are written.
fn unquote(word: &Node) -> String {
    let NodeKind::Word { value, parts, .. } = &word.kind else { return String::new() };
    if let [Node { kind: NodeKind::AnsiCQuote { decoded, .. }, .. }] = &parts[..] {
        return decoded.clone();
    }
    match shlex::split(value).as_deref() {
        Some([only]) => only.clone(),
        _ => value.clone(),
    }
}

impl Finder {
    fn line(&mut self, line: &str) -> Result<(), Unparsed> {
        self.all(&parse(line)?)
    }

    /// Finds the commands in the substitutions of `text`. This is for text that the parser leaves
    /// unparsed: a here-document, an arithmetic expression, or a variable's default value.
    fn expansions(&mut self, mut text: &str) -> Result<(), Unparsed> {
        while let Some(at) = text.find(['\\', '`', '$']) {
            let rest = &text[at..];
            let length = if rest.starts_with('`') {
                self.substitution(rest, '`')?
            } else if rest.starts_with("$(") && !rest.starts_with("$((") {
                self.substitution(rest, ')')?
            } else {
                rest.ceil_char_boundary(if rest.starts_with('\\') { 2 } else { 1 })
            };
            text = &rest[length..];
        }
        Ok(())
    }

    /// Finds the commands in the substitution that `text` starts with, and returns its length. Its
    /// end is the first `closing` character at which the text so far parses.
    fn substitution(&mut self, text: &str, closing: char) -> Result<usize, Unparsed> {
        let mut ends =
            text.match_indices(closing).map(|(at, _)| at + 1).filter(|end| *end > 1).take(MAX_ENDS);
        let parsed = ends.find_map(|end| Some((parse(&format!("x={}", &text[..end])).ok()?, end)));
        let (nodes, length) = parsed.ok_or_else(|| Unparsed("a substitution has no end".into()))?;
        self.all(&nodes).map(|()| length)
    }

    fn all<'a>(&mut self, nodes: impl IntoIterator<Item = &'a Node>) -> Result<(), Unparsed> {
        self.depth += 1;
        let outcome = match self.depth {
            ..MAX_DEPTH => nodes.into_iter().try_for_each(|node| self.node(node)),
            _ => Err(Unparsed("it is nested too deeply".into())),
        };
        self.depth -= 1;
        outcome
    }

    fn node(&mut self, node: &Node) -> Result<(), Unparsed> {
        use NodeKind::*;
        match &node.kind {
            Command { assignments, words, redirects } => {
                self.command(&words.iter().map(unquote).collect::<Vec<_>>(), redirects)?;
                self.all(assignments.iter().chain(words).chain(redirects))
            }
            Word { value, parts, .. } if parts.iter().any(is_arithmetic) => self.expansions(value),
            Word { parts: nodes, .. }
            | Pipeline { commands: nodes, .. }
            | Array { elements: nodes } => self.all(nodes),
            // The parser leaves substitutions that are nested three deep as plain text, so parse
            // them here.
            WordLiteral { value } => {
                let inside = ["$(", "<(", ">("]
                    .into_iter()
                    .find_map(|start| value.strip_prefix(start)?.strip_suffix(')'));
                let inside = inside.or_else(|| value.strip_prefix('`')?.strip_suffix('`'));
                inside.map_or(Ok(()), |line| self.line(line))
            }
            List { items } => self.all(items.iter().map(|item| &item.command)),
            If { condition, then_body, else_body, redirects } => self.all(
                [&**condition, then_body].into_iter().chain(else_body.as_deref()).chain(redirects),
            ),
            While { condition, body, redirects } | Until { condition, body, redirects } => {
                self.all([&**condition, body].into_iter().chain(redirects))
            }
            For { words, body, redirects, .. } | Select { words, body, redirects, .. } => {
                self.all(words.iter().flatten().chain([&**body]).chain(redirects))
            }
            Case { word, patterns, redirects } => {
                let arms = patterns.iter().flat_map(|arm| arm.patterns.iter().chain(&arm.body));
                self.all(arms.chain([&**word]).chain(redirects))
            }
            ForArith { init, cond, incr, body, redirects } => {
                self.expansions(&format!("{init} {cond} {incr}"))?;
                self.all([&**body].into_iter().chain(redirects))
            }
            Subshell { body, redirects }
            | BraceGroup { body, redirects }
            | ConditionalExpr { body, redirects } => {
                self.all([&**body].into_iter().chain(redirects))
            }
            BinaryTest { left, right, .. } | CondAnd { left, right } | CondOr { left, right } => {
                self.all([&**left, right])
            }
            Function { body: inner, .. }
            | Coproc { command: inner, .. }
            | Redirect { target: inner, .. }
            | CommandSubstitution { command: inner, .. }
            | ProcessSubstitution { command: inner, .. }
            | UnaryTest { operand: inner, .. }
            | CondNot { operand: inner }
            | CondParen { inner }
            | Negation { pipeline: inner }
            | Time { pipeline: inner, .. } => self.all([&**inner]),
            ArithmeticCommand { raw_content, redirects, .. } => {
                self.expansions(raw_content).and_then(|()| self.all(redirects))
            }
            HereDoc { content: text, quoted: false, .. }
            | ParamExpansion { arg: Some(text), .. }
            | CondTerm { value: text, .. } => self.expansions(text),
            _ => Ok(()),
        }
    }

    fn command(&mut self, words: &[String], redirects: &[Node]) -> Result<(), Unparsed> {
        let program = |word: &str| word.rsplit('/').next().unwrap_or_default().to_owned();
        let is_wrapped = words.first().is_some_and(|first| is_in(WRAPPERS, &program(first)));
        let is_fed = words.first().is_some_and(|first| is_in(FEEDERS, &program(first)));
        let starts = (0..words.len()).filter(|&at| at == 0 || could_be_command(&words[at]));
        for start in starts.take(if is_wrapped { MAX_CANDIDATES } else { 1 }) {
            let (name, arguments) = (program(&words[start]), &words[start + 1..]);
            self.found.push(words[start..].join(" "));
            if name != words[start] {
                self.found.push([std::slice::from_ref(&name), arguments].concat().join(" "));
            }
            for rest in after_options(arguments) {
                self.found.push(format!("{name} {}", rest.join(" ")));
            }
            if is_fed {
                self.found.push(format!("{name} {} {{}}", arguments.join(" ")).replace("  ", " "));
            }
            if is_in(SHELLS, &name) {
                self.scripts(&name, arguments, redirects)?;
            }
        }
        Ok(())
    }

    /// Finds the commands in the script that is passed to a shell, as with `bash -c` or `eval`.
    fn scripts(
        &mut self,
        shell: &str,
        arguments: &[String],
        redirects: &[Node],
    ) -> Result<(), Unparsed> {
        let is_c =
            |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        let script = match shell {
            "eval" => Some(arguments.join(" ")),
            "trap" => arguments.first().cloned(),
            _ => arguments
                .iter()
                .skip_while(|word| !is_c(word))
                .find(|word| !word.starts_with('-'))
                .cloned(),
        };
        let input = redirects.iter().filter_map(|redirect| match &redirect.kind {
            NodeKind::HereDoc { content, .. } => Some(content.clone()),
            NodeKind::Redirect { op, target, .. } if op == "<<<" => Some(unquote(target)),
            _ => None,
        });
        self.depth += MAX_DEPTH / 8;
        let outcome = script.into_iter().chain(input).try_for_each(|script| self.line(&script));
        self.depth -= MAX_DEPTH / 8;
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::commands;

    #[test]
    fn substitutions_that_are_nested_deeply_among_backquotes_are_refused_unparsed() {
        for level in ["$(``[{\"`", "`${)z`"] {
            assert_eq!(commands(&level.repeat(7)).unwrap_err().0, "it is nested too deeply");
        }
    }

    #[test]
    fn a_command_is_found_after_any_number_of_options_and_with_the_arguments_that_xargs_adds() {
        for (line, expected) in [
            (format!("env {}git push", "A=1 ".repeat(100)), "git push"),
            (format!("git {}push", "-c a.b=c ".repeat(100)), "git push"),
            ("find . | xargs rm -rf".into(), "rm -rf {}"),
            ("shopt -s extglob\nls !(a)".into(), "ls !(a)"),
        ] {
            assert!(commands(&line).unwrap().iter().any(|found| found == expected), "{line}");
        }
    }
}
