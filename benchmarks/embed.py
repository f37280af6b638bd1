"""python benchmarks/embed.py DATA_FOLDER OUT.npz: Banking77 as all-MiniLM-L6-v2 embeddings.

It needs onnxruntime, tokenizers 1.0 or later and huggingface_hub, and downloads the model. The folder holds
banking77-train.csv and banking77-test.csv (Casanueva et al. 2020, CC BY 4.0), from
github.com/PolyAI-LDN/task-specific-datasets.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

MODEL = "Xenova/all-MiniLM-L6-v2"


def main(folder: str, out: str) -> None:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    arrays: dict[str, Any] = {}
    for part in ("train", "test"):
        table = pd.read_csv(Path(folder, f"banking77-{part}.csv"))
        sentences = table.iloc[:, 0].to_numpy(object)
        X = np.empty((len(table), 384), np.float32)
        # Sentences of like length share a batch, which saves padding.
        for rows in np.array_split(np.argsort([len(text) for text in sentences]), len(table) // 64):
            tokens = tokenizer.encode_batch(list(sentences[rows]))
            ids = np.zeros((len(rows), max(len(sentence.ids) for sentence in tokens)), np.int64)
            for place, sentence in enumerate(tokens):
                ids[place, : len(sentence.ids)] = sentence.ids
            mask = (ids != 0).astype(np.int64)  # 0 is the padding
            ids = ids[:, : mask.sum(axis=1).max()]
            mask = mask[:, : ids.shape[1]]
            states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
            X[rows] = (states * mask[:, :, None]).sum(axis=1)
        arrays[f"X_{part}"] = X / np.linalg.norm(X, axis=1, keepdims=True)
        arrays[f"y_{part}"] = table.iloc[:, 1].to_numpy(str)
    np.savez(out, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
