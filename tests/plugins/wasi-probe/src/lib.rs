//! A tool that goes through WASI 0.2, as most toolchains' output does.

use cordis_sdk::{Error, NoConfig, Result, tool};
use schemars::JsonSchema;
use serde::Deserialize;
use wasip2::{
    cli::{environment, stdin, stdout},
    filesystem::{
        preopens,
        types::{Descriptor, DescriptorFlags, OpenFlags, PathFlags},
    },
    http::{
        outgoing_handler,
        types::{Fields, OutgoingRequest, Scheme},
    },
    sockets::{network::IpAddressFamily, tcp_create_socket},
};

cordis_sdk::plugin!(apply, {});

/// A place is the index of a granted folder, and a path in it.
type FolderAndPath = (usize, String);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Act {
    Surroundings,
    Print(String),
    Read(FolderAndPath),
    Write(FolderAndPath, String),
    Link(FolderAndPath, FolderAndPath),
    Symlink(String, FolderAndPath),
    Rename(FolderAndPath, FolderAndPath),
    /// Opens a file until that fails.
    Hoard(FolderAndPath),
    /// A host and a path.
    Get(String, String),
    Socket,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    act: Act,
}

async fn apply(_: NoConfig) -> Result<()> {
    tool("wasi", "", async |Arguments { act }| perform(act)).await.map(drop)
}

fn failed(error: impl std::fmt::Debug) -> Error {
    Error::failed(format!("{error:?}"))
}

fn folder(index: usize) -> Result<Descriptor> {
    let mut absolute =
        preopens::get_directories().into_iter().filter(|(_, name)| name.starts_with('/'));
    Ok(absolute.nth(index).ok_or_else(|| failed("no folder"))?.0)
}

fn open(
    (index, path): &FolderAndPath,
    how: OpenFlags,
    access: DescriptorFlags,
) -> Result<Descriptor> {
    folder(*index)?.open_at(PathFlags::SYMLINK_FOLLOW, path, how, access).map_err(failed)
}

fn perform(act: Act) -> Result<String> {
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    match act {
        Act::Surroundings => {
            let (variables, arguments) =
                (environment::get_environment(), environment::get_arguments());
            let input = stdin::get_stdin().blocking_read(100).unwrap_or_default();
            return Ok(format!(
                "{variables:?} {arguments:?} {input:?} {}",
                preopens::get_directories().len()
            ));
        }
        Act::Print(line) => line
            .bytes()
            .try_for_each(|byte| stdout::get_stdout().blocking_write_and_flush(&[byte]))
            .map_err(failed)?,
        Act::Read(place) => {
            return Ok(text(
                open(&place, OpenFlags::empty(), DescriptorFlags::READ)?
                    .read(4096, 0)
                    .map_err(failed)?
                    .0,
            ));
        }
        Act::Write(place, content) => {
            let file =
                open(&place, OpenFlags::CREATE | OpenFlags::TRUNCATE, DescriptorFlags::WRITE)?;
            file.write(content.as_bytes(), 0).map_err(failed)?;
        }
        Act::Link((from, old), (to, new)) => {
            folder(from)?.link_at(PathFlags::empty(), &old, &folder(to)?, &new).map_err(failed)?
        }
        Act::Symlink(target, (at, path)) => {
            folder(at)?.symlink_at(&target, &path).map_err(failed)?
        }
        Act::Rename((from, old), (to, new)) => {
            folder(from)?.rename_at(&old, &folder(to)?, &new).map_err(failed)?
        }
        Act::Hoard(place) => loop {
            std::mem::forget(open(&place, OpenFlags::empty(), DescriptorFlags::READ)?);
        },
        Act::Get(host, path) => {
            let request = OutgoingRequest::new(Fields::new());
            request.set_scheme(Some(&Scheme::Http)).map_err(failed)?;
            request
                .set_authority(Some(&host))
                .and(request.set_path_with_query(Some(&path)))
                .map_err(failed)?;
            let pending = outgoing_handler::handle(request, None).map_err(failed)?;
            pending.subscribe().block();
            let response = pending
                .get()
                .ok_or_else(|| failed("not ready"))?
                .map_err(failed)?
                .map_err(failed)?;
            let body = response.consume().map_err(failed)?;
            let stream = body.stream().map_err(failed)?;
            return Ok(text(
                std::iter::from_fn(|| stream.blocking_read(4096).ok()).flatten().collect(),
            ));
        }
        Act::Socket => {
            drop(tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).map_err(failed)?)
        }
    }
    Ok("done".into())
}
