"""Does what mcpx-embed does, with onnxruntime on one thread. It takes the same arguments and input."""

import struct
import sys

import numpy
import onnxruntime
from tokenizers import Tokenizer

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
tokenizer = Tokenizer.from_file(sys.argv[2])
tokenizer.no_padding()
tokenizer.enable_truncation(128)
for line in sys.stdin:
    ids = numpy.array([tokenizer.encode(line).ids])
    inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
    vector = session.run(None, inputs)[0][0].sum(axis=0)
    sys.stdout.buffer.write(struct.pack("<I", len(vector)) + vector.astype("<f4").tobytes())
    sys.stdout.buffer.flush()
