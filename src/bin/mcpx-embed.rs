//! Runs the search model for the daemon. It is a program of its own, so that ending it frees the model.
//!
//! Usage: `mcpx-embed MODEL.onnx tokenizer.json`. Each line of stdin is a text. For each, it writes a byte that
//! says whether the model knows most of the text's tokens, the length of a vector as a `u32`, and the vector's
//! `f32`s. All are little-endian.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value};
use tokenizers::{EncodeOptions, Tokenizer, TruncationParams};

/// Sentence models are trained on texts of about this length. The rest of a text is ignored.
const MAX_TOKENS: usize = 128;
/// The tokenizer adds one token at each end of a text.
const ADDED_TOKENS: usize = 2;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let [weights, tokenizer] = args.as_slice() else {
        eprintln!("mcpx runs this program by itself; see `mcpx search --help`");
        return ExitCode::from(2);
    };
    match Embedder::load(weights.as_ref(), tokenizer.as_ref()).and_then(|embedder| serve(&embedder)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("{cause}");
            ExitCode::FAILURE
        }
    }
}

fn serve(embedder: &Embedder) -> Result<()> {
    let mut stdout = io::stdout().lock();
    for line in io::stdin().lines() {
        let tokens = embedder.tokenize(&line?)?;
        let vector = embedder.embed(&tokens)?;
        let mut reply = vec![u8::from(embedder.knows_most_of(&tokens))];
        reply.extend((vector.len() as u32).to_le_bytes());
        reply.extend(vector.iter().flat_map(|value| value.to_le_bytes()));
        stdout.write_all(&reply)?;
        stdout.flush()?;
    }
    Ok(())
}

struct Embedder {
    model: Model,
    tokenizer: Tokenizer,
    options: RunOptions,
}

impl Embedder {
    fn load(weights: &std::path::Path, tokenizer: &std::path::Path) -> Result<Self> {
        let tokenizer =
            tokenizers::from_file(tokenizer).map_err(|cause| format!("tokenizer.json: {cause}"))?;
        let model = ModelOptions::with_all_ops().prepack_weights(true).load_file(weights)?;
        // The texts are short, so more threads gain little. One leaves the other cores to the user.
        let pool = Arc::new(ThreadPool::with_num_threads(1));
        Ok(Self { model, tokenizer, options: RunOptions::default().with_thread_pool(Some(pool)) })
    }

    fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        let options =
            EncodeOptions::default().without_padding().with_truncation(TruncationParams::new(MAX_TOKENS));
        let mut tokens = Vec::new();
        self.tokenizer.encode_into(text, &options, &mut tokens)?;
        Ok(tokens.iter().map(|token| token.id()).collect())
    }

    fn knows_most_of(&self, tokens: &[u32]) -> bool {
        let unknown_id = ["[UNK]", "<unk>"].into_iter().find_map(|name| self.tokenizer.token_to_id(name));
        let unknown = tokens.iter().filter(|id| Some(**id) == unknown_id).count();
        3 * unknown < tokens.len().saturating_sub(ADDED_TOKENS)
    }

    /// Returns the sum of the vectors of the tokens. Only its direction matters.
    fn embed(&self, tokens: &[u32]) -> Result<Vec<f32>> {
        let count = tokens.len();
        let columns: [(&str, Vec<i32>); 3] = [
            ("input_ids", tokens.iter().map(|id| *id as i32).collect()),
            ("attention_mask", vec![1; count]),
            ("token_type_ids", vec![0; count]),
        ];
        let mut inputs = Vec::new();
        for (name, values) in columns {
            // Not every model takes all three.
            if let Some(node) = self.model.find_node(name) {
                inputs.push((node, Value::from_shape([1, count], values)?.into()));
            }
        }
        let output = *self.model.output_ids().first().ok_or("the model has no output")?;
        let [states] = self.model.run_n(inputs, [output], Some(self.options.clone()))?;
        let ([_, _, width], states) = states.into_shape_vec::<f32, 3>()?;
        let mut sum = vec![0.0; width];
        for token in states.chunks_exact(width) {
            for (total, value) in sum.iter_mut().zip(token) {
                *total += value;
            }
        }
        Ok(sum)
    }
}
