//! The `files` service, as one file that is kept in memory.

use std::cell::RefCell;

use cordis_sdk::{
    Result,
    harness::{FileHit, FilePage, FileQuery, FileRange},
    provide,
};

provide!(files, Memory);

const NAME: &str = "memo";

thread_local! {
    static TEXT: RefCell<String> = RefCell::new("in memory\n".into());
}

fn page() -> FilePage {
    let text = TEXT.with_borrow(String::clone);
    FilePage { path: NAME.into(), stamp: text.clone(), text, more: false }
}

struct Memory;

impl provide::files::Guest for Memory {
    async fn read(path: String, _: FileRange) -> Result<Option<FilePage>> {
        Ok((path == NAME).then(page))
    }

    async fn write(_: String, text: String, _: Option<String>) -> Result<FilePage> {
        TEXT.set(text);
        Ok(page())
    }

    async fn list(_: String) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn glob(_: FileQuery) -> Result<Vec<String>> {
        Ok(vec![NAME.into()])
    }

    async fn grep(_: FileQuery, pattern: String) -> Result<Vec<FileHit>> {
        let hit = FileHit { path: NAME.into(), line: 1, text: page().text.trim().into() };
        Ok(Some(hit).filter(|hit| hit.text.contains(&pattern)).into_iter().collect())
    }
}
