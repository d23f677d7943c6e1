//! Masks a credential in a response body, so that the guest cannot learn it when a server echoes
//! it, for example in an error message.

const MASK: &[u8] = b"[redacted]";

/// Replaces a secret in a stream of bytes, even if the secret is split across chunks.
pub(super) struct Redactor {
    secret: Vec<u8>,
    /// Bytes that are held back from the end of the stream because they could be the start of the
    /// secret.
    held: Vec<u8>,
}

impl Redactor {
    /// `secret` must not be empty.
    pub fn new(secret: &str) -> Self {
        Self { secret: secret.into(), held: Vec::new() }
    }

    /// Adds a chunk, and returns the masked bytes that are now safe to pass on.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        let (mut clean, mut rest) = (Vec::with_capacity(self.held.len()), &self.held[..]);
        while let [first, after @ ..] = rest {
            if let Some(after) = rest.strip_prefix(&self.secret[..]) {
                clean.extend_from_slice(MASK);
                rest = after;
            } else if self.secret.starts_with(rest) {
                break;
            } else {
                clean.push(*first);
                rest = after;
            }
        }
        self.held = rest.to_vec();
        clean
    }

    pub fn finish(self) -> Vec<u8> {
        self.held
    }
}

#[test]
fn a_secret_is_masked_at_every_split() {
    let text = b"sk-sk-123 was refused: sk-12";
    for size in 1..=text.len() {
        let mut redactor = Redactor::new("sk-123");
        let mut clean: Vec<u8> = text.chunks(size).flat_map(|chunk| redactor.push(chunk)).collect();
        clean.extend(redactor.finish());
        assert_eq!(clean, b"sk-[redacted] was refused: sk-12", "in chunks of {size}");
    }
}
