"""`dolma dedupe`: a Bloom filter file is a saved index, and `read_only` compares with it alone."""

import logging
from contextlib import ExitStack
from dataclasses import replace

from dolmakit.data import storage
from dolmakit.data.compression import codec_of
from dolmakit.dolma import files, settings
from dolmakit.dolma.filter_file import FilterFile
from dolmakit.dolma.methods import Documents, DolmaMethod, Paragraphs
from dolmakit.dolma.queries import JsonPath
from dolmakit.engine.engine import Engine
from dolmakit.engine.tasks import key_of
from dolmakit.errors import DolmakitError, RecipeError, under
from dolmakit.stages.dedupe.methods import INDEX_FILE
from dolmakit.stages.dedupe.parts import Part
from dolmakit.stages.dedupe.stage import find_duplicates
from dolmakit.stages.sources import Source, View

log = logging.getLogger("dolmakit")
_HIGHEST_RATE, _LOWEST_RATE = 1e-6, 1e-12


def run(given: settings.Dedupe) -> None:
    with under("dedupe"):
        method = _method(given)
    shards = list(files.match(given.documents, given, given.dedupe.document_dir))
    outputs: dict[str, list[str]] = {}
    for shard in shards:
        outputs.setdefault(files.root_of(shard), []).append(path := str(shard.attributes_beside(method.name)))
        if given.compression.output is not None and codec_of(f".{given.compression.output}") != codec_of(path):
            raise RecipeError(
                f"{path} must have its shard's name, and so its compression; leave this out", ("compression", "output")
            )
    if given.bloom_filter.read_only and not given.bloom_filter.file:
        raise RecipeError("read_only needs a `file` to compare with", ("bloom_filter",))
    if given.dryrun:
        return
    source = files.source_of(shards, View(shards[0], None))
    with ExitStack() as stack:
        seen = _open_filter(given.bloom_filter, method, stack)
        engine = stack.enter_context(files.engines_for(outputs, given, beside=True))[0]
        if not seen:
            counts = _mark(engine, source, method, [])
        elif given.bloom_filter.read_only:
            counts = _mark(engine, source, replace(method, scope="index"), seen.parts(seen.entries))
        else:
            counts = _dedupe_and_add(engine, source, method, seen)
        files.set_bad_lines_aside(engine, shards)
    print(f"{method.name}: marked {counts['marked']:,} of {counts['documents']:,} documents")


def _method(given: settings.Dedupe) -> DolmaMethod:
    own = given.dedupe
    by_document, by_paragraph = own.documents != settings.ByDocument(), bool(own.paragraphs.attribute_name)
    if by_document and by_paragraph:
        raise RecipeError("give `documents` or `paragraphs`, not both; run the command once for each")
    if not by_paragraph and not (own.documents.attribute_name and own.documents.key):
        raise RecipeError("give `paragraphs.attribute_name`, or `documents.attribute_name` and `documents.key`")
    if own.partition_index >= own.num_partitions:
        raise RecipeError("partition_index must be below num_partitions")
    if own.num_partitions > 1 and (own.file_partition or own.paragraphs.by_ngram.ngram_length):
        raise RecipeError("with file_partition or by_ngram, leave num_partitions out: one run takes any amount of data")
    key = own.documents.attribute_name or own.paragraphs.attribute_name
    suffix = f"_{own.partition_index}" * (own.num_partitions > 1)
    name = (own.name or key) + suffix
    if by_document:
        with under("documents", "key"):
            return Documents(name=name, given=own, key=key + suffix, selector=JsonPath(own.documents.key))
    rate = min(max(given.bloom_filter.desired_false_positive_rate or 1, _LOWEST_RATE), _HIGHEST_RATE)
    return Paragraphs(name=name, given=own, key=key + suffix, false_positive_rate=rate)


def _open_filter(given: settings.BloomFilter, method: DolmaMethod, stack: ExitStack) -> FilterFile | None:
    if not given.file:
        return None
    seen = FilterFile(given.file, method.key_settings(), read_only=given.read_only)
    if given.read_only:
        return seen
    try:
        stack.enter_context(storage.store(seen.folder).lock(f"{seen.folder}/lock"))
    except storage.Locked:
        raise DolmakitError(f"another run is adding to {seen.path}; wait for it to end") from None
    return FilterFile(given.file, method.key_settings(), read_only=False)  # as it is now that no one else can change it


def _mark(engine: Engine, source: Source, method: DolmaMethod, indexed: list[Part]) -> dict[str, int]:
    return find_duplicates(engine, [source], method, indexed, [part.path for part in indexed])[1]


def _dedupe_and_add(engine: Engine, source: Source, method: DolmaMethod, seen: FilterFile) -> dict[str, int]:
    if before := seen.around(source.shards)[0]:
        log.info("also comparing with the %d shards that %s has seen before", len(before), seen.path)
    run = key_of(source.inputs_key, method)  # a run's keys never change once they are listed
    folder = f"{seen.folder}/{run}"
    parts = [Part(f"{folder}/{number:06d}", "", "", 0, 0) for number in range(len(source.shards))]
    paths = [path for part in parts for path in (part.documents_file, part.keys_file)]
    engine.receipts.claim([*paths, f"{folder}/{INDEX_FILE}"], vouched=True)
    counts = _mark(engine, source, replace(method, save_index=folder), seen.parts(before))
    seen.add(run, source.shards)
    return counts
