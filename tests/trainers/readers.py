"""Runs in the trainers' environment: loads the mixes under a folder with their readers, and prints what they give."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from datatrove.utils.dataset import DatatroveFolderDataset
from megatron.core.datasets.indexed_dataset import IndexedDataset
from olmo_core.data import NumpyFSLDataset, NumpyPackedFSLDataset
from olmo_core.data.source_mixture import SourceMixtureDatasetConfig, SourceMixtureList
from olmo_core.data.utils import iter_document_indices

ROOT, LENGTH = Path(sys.argv[1]), 128


def folder(name):
    return ROOT / name / "out/mixes/all/tokens"


def olmo(name, kind=NumpyFSLDataset, **options):
    about = json.loads((folder(name) / "metadata.json").read_text())
    dataset = kind(
        *sorted(folder(name).glob("part-*.npy")),
        sequence_length=LENGTH,
        pad_token_id=about["pad"],
        eos_token_id=about["eos"],
        vocab_size=about["vocabulary_size"],
        dtype=getattr(np, about["dtype"]),
        label_mask_paths=sorted(folder(name).glob("part-*.mask")) or None,
        **options,
    )
    dataset.work_dir = ROOT / "work" / name
    dataset.prepare()
    instances = [dataset[number] for number in range(len(dataset))]
    return {key: [one[key].tolist() for one in instances] for key in ("input_ids", "label_mask") if key in instances[0]}


def mixture():
    os.chdir(folder("olmo"))
    sources = SourceMixtureList.from_yaml("source_mixture.yaml")
    config = SourceMixtureDatasetConfig(source_list=sources, requested_tokens=8 * LENGTH, global_batch_size=LENGTH)
    built = config.build(npdtype=np.uint16, sequence_length=LENGTH)
    return sum(path.tokens for source in built.sources for path in source.path_tokens)


def megatron(name):
    dataset = IndexedDataset(str(folder(name) / "part-00000"))
    return [dataset[number].tolist() for number in range(len(dataset))]


if __name__ == "__main__":
    nanotron = DatatroveFolderDataset(str(folder("nanotron")), LENGTH - 1, return_positions=True)
    found = {
        "plain": olmo("olmo"),
        "their_packing": olmo("olmo", NumpyPackedFSLDataset),
        "our_packing": olmo("packed"),
        "chat": olmo("chat", NumpyPackedFSLDataset),
        "csv": list(iter_document_indices(folder("olmo") / "part-00000.npy", use_array_if_local=False)),
        "megatron": megatron("megatron"),
        "wide": megatron("wide"),
        "nanotron": [{key: value.tolist() for key, value in nanotron[n].items()} for n in range(len(nanotron))],
        "mixture": mixture(),
    }
    (ROOT / "found.json").write_text(json.dumps(found))
