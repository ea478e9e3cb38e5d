"""Time every stage on a folder of shards, in MB of JSONL a second on one core.

    python benchmarks/stages.py DOCUMENTS [--only NAME...] [--test-set FILE]

Each figure is the best of three whole runs of the Python API with one worker, from the shards to the files written.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import dolmakit
from dolmakit.data.layout import find_shards
from dolmakit.data.reader import read_batches
from dolmakit.engine.pool import keep_freed_memory
from dolmakit.recipe.commands import stage_recipe
from dolmakit.recipe.run import execute
from dolmakit.recipe.settings import run_options
from dolmakit.stages.dedupe.methods import METHODS

PLAIN_TAGGERS = "gopher c4 c4_lines fineweb refinedweb madlad repetition compression length random pii code language"


def jobs(folder: str, test_sets: list[str]) -> dict[str, dict[str, Any]]:
    words, domains = os.path.join(folder, "words.txt"), os.path.join(folder, "domains.txt")
    with open(words, "w") as file:
        file.write("casino\nfree shipping\nterms of use\n" + "".join(f"keyword{n}\n" for n in range(1000)))
    with open(domains, "w") as file:
        file.writelines(f"site{n}.example.com\n" for n in range(100_000))
    taggers: dict[str, Any] = {name: name for name in PLAIN_TAGGERS.split()} | {
        "gopher, fineweb variant": {"use": "gopher", "variant": "fineweb"},
        "url, 100,000 domains": {"use": "url", "domains": domains},
        "regex": {"use": "regex", "patterns": {"price": r"\$\d+\.\d\d"}},
        "keywords, 1,000": {"use": "keywords", "lists": words},
        "language, langid": {"use": "language", "model": "langid"},
    }
    found = {f"tag: {name}": {"tag": [entry]} for name, entry in taggers.items()}
    found |= {f"dedupe: {method}": {"dedupe": [method]} for method in METHODS}
    found |= {"decontaminate": {"decontaminate": test_sets}} if test_sets else {}
    found |= {f"mix: {kind}": {"mixes": {"all": {"documents": kind}}} for kind in ("jsonl", "parquet")}
    for name in ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "google-t5/t5-small"):
        found[f"tokenize: {name}"] = {"tokenizer": name, "mixes": {"all": {"documents": "none", "shuffle": False}}}
    return found


def run_once(documents: str, sections: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as output:
        recipe, kind = stage_recipe([documents], {"output": output} | sections, {}, tokens_only="tokenizer" in sections)
        execute(recipe, kind, run_options({"processes": 1}))


def best_of_three(work: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 3 and min(times, default=0) < 8:  # a long run varies little
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("documents")
    parser.add_argument("--only", nargs="+", help="stages whose names end in one of these")
    parser.add_argument("--test-set", action="append", default=[])
    options = parser.parse_args()
    keep_freed_memory()
    shards = find_shards([os.path.abspath(options.documents)], os.getcwd())

    def read() -> int:
        return sum(batch.records.total + len(batch) for shard in shards for batch in read_batches(shard))

    megabytes, ceiling = read() / 1e6, best_of_three(read)
    print(f"{megabytes:,.0f} MB\n\n| Stage | MB/s | Of the ceiling |\n|---|---:|---:|")
    print(f"| read and parse | {megabytes / ceiling:,.0f} | 100% |")
    with tempfile.TemporaryDirectory() as folder:
        for name, sections in jobs(folder, options.test_set).items():
            if not options.only or any(name.endswith(part) for part in options.only):
                try:
                    seconds = best_of_three(partial(run_once, options.documents, sections))
                    print(f"| {name} | {megabytes / seconds:,.0f} | {ceiling / seconds:.0%} |", flush=True)
                except dolmakit.DolmakitError as error:
                    print(f"| {name} | not run: {str(error).splitlines()[0]} | |")


if __name__ == "__main__":
    main()
