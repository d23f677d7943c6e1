//! Returns what it is given.

#![allow(unsafe_code, reason = "the generated exports")]

wit_bindgen::generate!({ path: "../../wit", world: "provider" });
export!(Echo);

struct Echo;

impl exports::bench::echo::echo::Guest for Echo {
    fn small(text: String) -> String {
        text
    }

    async fn small_async(text: String) -> String {
        text
    }

    fn bytes(bytes: Vec<u8>) -> Vec<u8> {
        bytes
    }
}
