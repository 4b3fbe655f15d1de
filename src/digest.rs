//! Hashes and random ids.

use std::io::{self, BufRead, BufReader, Read};

use sha2::{Digest, Sha256};

/// Returns the SHA-256 hash in hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

/// Like `sha256`, for input that is too large to hold in memory.
pub fn sha256_of(source: impl Read) -> io::Result<String> {
    let mut source = BufReader::new(source);
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = source.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        source.consume(length);
    }
    Ok(hex(&hasher.finalize()))
}

/// Returns 128 random bits in hex. They are safe to use as a secret.
pub fn random_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has randomness");
    hex(&bytes)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
