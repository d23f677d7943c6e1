//! The first line of a log.

use cordis_sdk::{
    Result, clock, fail,
    fs::{self, File},
};
use serde::{Deserialize, Serialize};

const FORMAT: &str = "cordis-session";
const VERSION: u32 = 1;
const MAX_BYTES: u32 = 16 << 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    format: String,
    version: u32,
    id: String,
    created_at: u64,
    pub workspace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// The program's own workspace, if the conversation was given another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_in: Option<String>,
}

impl Header {
    pub fn new(id: String, parent: Option<String>, programs_workspace: String) -> Self {
        let (created_at, workspace) = (clock::now(), fs::workspace());
        let started_in = Some(programs_workspace).filter(|own| *own != workspace);
        Self {
            format: FORMAT.into(),
            version: VERSION,
            id,
            created_at,
            workspace,
            parent,
            started_in,
        }
    }

    /// Reads the header, whatever its version, and returns it with the length of its line. Returns
    /// None if the file does not start with a header.
    pub async fn of(file: &File) -> Result<Option<(Self, u64)>> {
        let start = file.read(0, MAX_BYTES).await?;
        let Some(end) = start.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
        let line = String::from_utf8_lossy(&start[..end]);
        let header = serde_json::from_str::<Self>(line.trim_start_matches('\u{feff}')).ok();
        Ok(header.filter(|header| header.format == FORMAT).map(|header| (header, end as u64 + 1)))
    }

    /// Refuses a file that this release cannot read. Returns where its events start.
    pub async fn require(file: &File, path: &str) -> Result<u64> {
        match Self::of(file).await? {
            Some((Self { version: VERSION, .. }, length)) => Ok(length),
            Some((Self { version, .. }, _)) => fail!(
                "{path} has format version {version}, and this release reads version {VERSION}. Upgrade to open it"
            ),
            None => fail!("{path}:1: this is not the header of a conversation log"),
        }
    }
}
