//! Names content by its hash, and other things by chance.

use std::io::{self, BufRead, BufReader, Read};

use sha2::{Digest, Sha256};

/// In hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

/// The same, of more than should be held in memory.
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

/// 128 bits that no one can guess, in hex.
pub fn random_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has randomness");
    hex(&bytes)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
