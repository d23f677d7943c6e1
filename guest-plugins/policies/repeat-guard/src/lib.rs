//! Detects a model that keeps repeating the same tool calls. The model first gets a reminder, and
//! its turn is ended if it carries on.

use cordis_sdk::{
    Result, Value, events,
    harness::{CheckedCall, Finished, PerConversation, PreStep, UserMessage},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

cordis_sdk::plugin!(apply, {
    "description": "Stops a model that repeats one call",
    "skippable": true,
    "grants": { "guard": ["agent/pre-step"], "listen": ["tools/result", "session/closed"] },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// How many steps in a row with the same calls draw a reminder.
    #[schemars(range(min = 2, max = u32::MAX))]
    remind_at: u32,
    /// How many end the turn.
    #[schemars(range(min = 2, max = u32::MAX))]
    stop_at: u32,
    /// Tools that are meant to be polled.
    except: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { remind_at: 3, stop_at: 6, except: vec!["job_output".into()] }
    }
}

/// A run of consecutive steps with identical calls. Whole steps are compared, so that a repeated
/// batch of calls is caught too.
#[derive(Default)]
struct Streak {
    this_step: Vec<(String, Value)>,
    last_step: Vec<(String, Value)>,
    length: u32,
}

async fn apply(Config { remind_at, stop_at, except }: Config) -> Result<()> {
    let streaks = PerConversation::<Streak>::new()?;
    let notes = streaks.clone();
    events::on(async move |Finished { call: CheckedCall { name, arguments, .. }, .. }| {
        if !except.contains(&name) {
            notes.with(|streak| streak.this_step.push((name, arguments)));
        }
        Ok(())
    })?;
    events::intercept(async move |mut step: PreStep, next| {
        events::flush().await;
        let user_spoke = step.messages.iter().any(|message| message.source.is_none());
        match streaks.with(|streak| streak.advance(user_spoke)) {
            Some((name, times)) if times >= stop_at => {
                step.reject = Some(format!("the model made the same `{name}` call {times} times in a row"));
                return Ok(step);
            }
            Some((name, times)) if times == remind_at => step.messages.push(UserMessage::by(
                "repeat-guard",
                format!(
                    "Reminder: you have repeated the same `{name}` call {times} times. Use what it \
                     gave, try another way, or say what is in the way. At {stop_at} the turn is stopped."
                ),
            )),
            _ => {}
        }
        next.run(&step).await
    })?;
    Ok(())
}

impl Streak {
    /// Ends a step. Returns the name of the step's first tool, and how many consecutive steps have
    /// made the same calls.
    fn advance(&mut self, user_spoke: bool) -> Option<(String, u32)> {
        let calls =
            Some(std::mem::take(&mut self.this_step)).filter(|_| !user_spoke).unwrap_or_default();
        self.length = if calls == self.last_step { self.length + 1 } else { 1 };
        self.last_step = calls;
        self.last_step.first().map(|(name, _)| (name.clone(), self.length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The streak's length after each of `steps`, or 0 if there is none. Each word of a step is the
    /// argument of one call, and `user` means that the user speaks after the calls.
    fn lengths<const N: usize>(steps: [&str; N]) -> [u32; N] {
        let mut streak = Streak::default();
        steps.map(|step| {
            let calls = step.split_whitespace().filter(|word| *word != "user");
            streak.this_step.extend(calls.map(|word| ("read".into(), word.into())));
            streak.advance(step.ends_with("user")).map_or(0, |(_, length)| length)
        })
    }

    #[test]
    fn a_streak_grows_until_the_arguments_change() {
        assert_eq!(lengths(["a", "a", "a", "b", "a"]), [1, 2, 3, 1, 1]);
    }

    #[test]
    fn a_batch_of_calls_is_compared_as_a_whole() {
        assert_eq!(lengths(["a b", "a b", "a c", "a", "a a"]), [1, 2, 1, 1, 1]);
    }

    #[test]
    fn a_word_from_the_user_or_a_step_without_calls_ends_a_streak() {
        assert_eq!(lengths(["a", "a", "a user", "a", "a"]), [1, 2, 0, 1, 2]);
        assert_eq!(lengths(["a", "a", "", "", "a"]), [1, 2, 0, 0, 1]);
    }

    #[test]
    fn the_tools_name_matters_and_the_order_of_its_arguments_does_not() {
        let mut streak = Streak::default();
        let mut step = |name: &str, arguments: &str| {
            streak.this_step.push((name.into(), arguments.parse().unwrap()));
            streak.advance(false).unwrap()
        };
        step("read", r#"{"a":1,"b":2}"#);
        assert_eq!(step("read", r#"{"b":2,"a":1}"#), ("read".into(), 2));
        assert_eq!(step("grep", r#"{"b":2,"a":1}"#), ("grep".into(), 1));
    }
}
