//! Shows approval requests and the model's questions on the terminal, and reads the user's answers.

use cordis_sdk::{
    Result, Value, events,
    harness::{self, ApprovalRequest, Change, Consent, Question},
    terminal::{self, Span, Style},
};

/// With `yes`, a call that has no warning is approved without asking.
pub fn answer_on_terminal(yes: bool) -> Result<()> {
    events::answer(async move |request: ApprovalRequest| match request.answer_for(yes) {
        None => approve(request).await,
        answer => Ok(answer),
    })?;
    events::answer(question).map(drop)
}

async fn ask(details: Vec<Span>, prompt: String) -> Result<Option<String>> {
    // Flush pending events, so that the output that led to the question is shown before it.
    events::flush().await;
    Ok(terminal::ask(details, prompt).await?.map(|answer| answer.trim().to_owned()))
}

async fn approve(request: ApprovalRequest) -> Result<Option<Consent>> {
    let offers_always = request.offers_always();
    let ApprovalRequest { call, warning, change, .. } = request;
    let warning = warning.map(|warning| Span { style: Style::Alert, text: warning + "\n" });
    let mut details: Vec<Span> = warning.into_iter().collect();
    let what = match change {
        Some(Change { path, diff }) => {
            details.extend(diff.lines().map(diff_line));
            Value::from(path)
        }
        None => call.arguments,
    };
    let whose = if harness::lineage().len() > 1 { "a subagent's " } else { "" };
    let choices = if offers_always { "(a = always) [y/N]" } else { "[y/N]" };
    let answer = ask(details, format!("Allow {whose}{} {what}? {choices} ", call.name)).await?;
    Ok(answer.map(|answer| match answer.to_lowercase().as_str() {
        "y" | "yes" => Consent::Yes,
        "a" | "always" if offers_always => Consent::Always,
        _ => Consent::No,
    }))
}

fn diff_line(line: &str) -> Span {
    let style = match line.bytes().next() {
        Some(b'+') => Style::Added,
        Some(b'-') => Style::Removed,
        _ => Style::Dim,
    };
    Span { style, text: format!("  {line}\n") }
}

async fn question(Question { question, options, .. }: Question) -> Result<Option<String>> {
    // Label and indent the question, so that the model cannot make it look like an approval prompt.
    let indented = |text: &str| text.trim().replace('\n', "\n  ");
    let mut text = format!("question> {}\n", indented(&question));
    text.extend(
        options.iter().zip(1..).map(|(option, n)| format!("  {n}. {}\n", indented(option))),
    );
    let answer = ask(vec![Span { style: Style::Plain, text }], "answer> ".into()).await?;
    let picked = |answer: &str| options.get(answer.parse::<usize>().ok()?.checked_sub(1)?).cloned();
    Ok(answer.filter(|answer| !answer.is_empty()).map(|answer| picked(&answer).unwrap_or(answer)))
}
