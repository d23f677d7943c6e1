//! The chat's slash commands, such as `/resume`.

use cordis_sdk::{
    Error, Result, Value, events, fail,
    graph::{self, Format},
    harness::{self, MODEL_NOTE, Model, Tool, agents, compaction, llm, sessions, tools},
    lifecycle::{self, Binding},
    within_any,
};
use front_end::note;
use futures::FutureExt;

use crate::chat::Chat;

pub const COMPACTION: &str = "cordis:harness/compaction";
const LISTED: u32 = 20;
const HELP: &str = "\
/help           Show this
/model [NAME]   List the models, or use another from now on
/tools          List the tools
/plugins        Show the running plugins
/compact        Replace what the model sees of this conversation with a summary
/fork [TURN]    Go on in a copy of this conversation, or of it up to that turn
/resume [ID]    List this folder's conversations, or go on with one
/new [PRESET]   Start a new conversation
/exit           Leave, as Ctrl-D does
What you enter while a turn runs joins its next step. Ctrl-C cancels the turn.
";

/// Splits a line into a command and its argument. Returns None if it is not a command, which
/// includes text that starts with a path or spans several lines.
pub fn parse(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let (command, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_word = command.strip_prefix('/')?.chars().all(char::is_alphabetic);
    (is_word && !line.contains('\n')).then(|| (command, argument.trim()))
}

pub async fn run(chat: &Chat, command: &str, argument: &str) -> Result<()> {
    let session = || {
        chat.current()
            .ok_or_else(|| Error::failed("there is no conversation yet. Say something first"))
    };
    match (command, argument) {
        ("/help", _) => chat.view.print(HELP),
        ("/plugins", _) => chat.view.print(&graph::describe(Format::Tree)?),
        ("/tools", _) => {
            let line = |Tool { name, description, .. }| {
                format!("{name:<15} {}\n", description.lines().next().unwrap_or_default())
            };
            chat.view.print(
                &inside(chat, tools::schemas()).await?.into_iter().map(line).collect::<String>(),
            );
        }
        ("/model", "") => {
            let line = |(at, Model { name, provider, .. })| {
                format!("{} {name} ({provider})\n", if at == 0 { '*' } else { ' ' })
            };
            chat.view.print(
                &inside(chat, llm::models())
                    .await?
                    .into_iter()
                    .enumerate()
                    .map(line)
                    .collect::<String>(),
            );
        }
        ("/model", name) => {
            let chosen = inside(chat, llm::choose(name.into())).await?;
            // Choose the model for new conversations too. A choice made in a preset's realm
            // overrides the preset's own model.
            in_preset(chat, llm::choose(chosen.provider.clone())).await?;
            let Model { name, provider, .. } = in_preset(chat, llm::choose(name.into())).await?;
            note(&format!("the model is now {name} ({provider})"));
        }
        ("/compact", _) => {
            if lifecycle::provider(COMPACTION) != Binding::Up {
                fail!("no entry provides `{COMPACTION}`. Add one with `name: builtin:compaction`");
            }
            let shortened = inside(chat, compaction::compact(session()?)).await;
            events::flush().await;
            chat.view.rest();
            chat.view.report_usage();
            if !shortened? {
                note("there is nothing to summarise");
            }
        }
        ("/fork", turn) => {
            let turns = (!turn.is_empty()).then(|| turn.parse()).transpose();
            let turns =
                turns.map_err(|_| Error::failed("write the number of a turn, as in /fork 2"))?;
            let (from, fork) = (session()?, sessions::fork(session()?, turns, None).await?);
            // Copy the current model choice, which may have been made after the turn at which the
            // fork ends.
            if let Some(choice) = harness::note::<Option<Value>>(&from, MODEL_NOTE).await? {
                harness::set_note(&fork.session, MODEL_NOTE, &choice).await?;
            }
            fork.damage.inspect(|damage| front_end::error(damage));
            note(&format!("conversation {}, forked from {from}", fork.session));
            chat.switch(Some(fork.session)).await?;
        }
        ("/resume", "") => match &sessions::list(true, LISTED).await?[..] {
            [] => note("there is no conversation in this folder"),
            logs => chat.view.print(&(front_end::listing(logs) + "Go on with one by /resume ID\n")),
        },
        ("/resume", session) => chat.resume(session.into()).await?,
        ("/new", preset) => {
            if !preset.is_empty() {
                let known = agents::presets().await?;
                if !known.iter().any(|name| name == preset) {
                    fail!("there is no preset `{preset}`. Those in the config are: {known:?}");
                }
                chat.preset.replace(Some(preset.into()));
            }
            chat.switch(None).await?;
            note("the next message starts a new conversation");
        }
        _ => fail!("there is no command {command}. See /help"),
    }
    Ok(())
}

/// Runs `work` in the realms that the next turn will have.
pub async fn inside<T: 'static>(
    chat: &Chat,
    work: impl Future<Output = Result<T>> + 'static,
) -> Result<T> {
    in_preset(chat, within_any(chat.current(), work).map(Result::flatten)).await
}

async fn in_preset<T: 'static>(
    chat: &Chat,
    work: impl Future<Output = Result<T>> + 'static,
) -> Result<T> {
    let preset = match chat.current() {
        Some(session) => harness::note(&session, harness::PRESET_NOTE).await?,
        None => chat.preset.borrow().clone(),
    };
    within_any(preset.map(|preset| format!("{}{preset}", harness::PRESET_REALM)), work).await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_split_from_its_argument() {
        assert_eq!(parse("/help"), Some(("/help", "")));
        assert_eq!(parse("  /model \t big one \n"), Some(("/model", "big one")));
        assert_eq!(parse("/model openai/gpt-5"), Some(("/model", "openai/gpt-5")));
    }

    #[test]
    fn a_path_or_several_lines_are_not_a_command() {
        for line in ["", "help", "see /help", "/etc/hosts is wrong", "/notes.md", "/new\nplan"] {
            assert_eq!(parse(line), None, "{line:?}");
        }
    }
}
