//! A component that has never heard of this runtime.

#![allow(unsafe_code, reason = "the generated exports")]

use exports::test::foreign::{geometry, sessions, text};
use wasip2::{
    filesystem::{
        preopens,
        types::{DescriptorFlags, OpenFlags, PathFlags},
    },
    http::{
        outgoing_handler,
        types::{Fields, OutgoingRequest, Scheme},
    },
};

wit_bindgen::generate!({ path: "foreign.wit" });
export!(Foreign);

struct Foreign;

impl Guest for Foreign {
    fn read_file(path: String) -> Result<String, String> {
        let (folder, _) = preopens::get_directories().pop().ok_or("there is no folder")?;
        let file =
            folder.open_at(PathFlags::empty(), &path, OpenFlags::empty(), DescriptorFlags::READ);
        let (bytes, _) = file.and_then(|file| file.read(4096, 0)).map_err(|error| error.name())?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn http_status(authority: String) -> Result<u16, ()> {
        let request = OutgoingRequest::new(Fields::new());
        request.set_scheme(Some(&Scheme::Http))?;
        request.set_authority(Some(&authority))?;
        request.set_path_with_query(Some("/"))?;
        let pending = outgoing_handler::handle(request, None).map_err(drop)?;
        pending.subscribe().block();
        Ok(pending.get().ok_or(())??.map_err(drop)?.status())
    }

    fn crash() {
        std::process::abort()
    }
}

impl geometry::Guest for Foreign {
    fn echo(
        all: geometry::Everything,
        times: Option<u8>,
    ) -> Result<geometry::Everything, geometry::Shape> {
        if times == Some(0) { Err(all.shape) } else { Ok(all) }
    }

    fn size() -> u32 {
        1
    }
}

impl text::Guest for Foreign {
    fn size(text: String) -> u32 {
        text.len() as u32
    }
}

impl sessions::Guest for Foreign {
    type Handle = Self;

    fn open() -> sessions::Handle {
        sessions::Handle::new(Self)
    }

    fn count() -> u32 {
        0
    }
}

impl sessions::GuestHandle for Foreign {}
