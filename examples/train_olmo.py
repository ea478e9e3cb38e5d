"""Train a tiny OLMo-core model for a few CPU steps: python train_olmo.py out/mixes/pretrain/tokens

Needs `pip install ai2-olmo-core`, and not dolmakit.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from olmo_core.data import NumpyFSLDataset
from olmo_core.data.utils import get_labels
from olmo_core.nn.transformer import TransformerConfig

STEPS, BATCH, LENGTH = 20, 4, 32

folder = Path(sys.argv[1])
about = json.loads((folder / "metadata.json").read_text())
dataset = NumpyFSLDataset(
    *sorted(folder.glob("part-*.npy")),
    label_mask_paths=sorted(folder.glob("part-*.mask")) or None,
    sequence_length=LENGTH,
    dtype=getattr(np, about["dtype"]),
    vocab_size=about["vocabulary_size"],
    eos_token_id=about["eos"],
    pad_token_id=about["pad"],
)

model = TransformerConfig.llama_like(d_model=32, n_layers=2, n_heads=2, vocab_size=about["vocabulary_size"]).build()
model.init_weights(max_seq_len=LENGTH, device=torch.device("cpu"))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

for step in range(STEPS):
    instances = [dataset[(step * BATCH + row) % len(dataset)] for row in range(BATCH)]
    batch = torch.utils.data.default_collate(instances)
    loss = torch.nn.functional.cross_entropy(model(batch["input_ids"]).flatten(0, 1), get_labels(batch).flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step + 1:2}  loss {loss.item():.3f}")
