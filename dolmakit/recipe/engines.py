"""Start the engine that a command works on, with its workers and the right to write."""

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from dolmakit.engine.engine import HIDDEN, Engine, lock_file, open_engine
from dolmakit.engine.pool import Backend, ProcessPool, default_memory, usable_cpus
from dolmakit.errors import RecipeError
from dolmakit.kernels import native
from dolmakit.recipe import manifest as manifests
from dolmakit.recipe.plan import DECONTAMINATE, Plan
from dolmakit.recipe.settings import RunOptions
from dolmakit.stages.sources import all_views


@contextmanager
def start_engine(root: str, options: RunOptions, state: str = "", plan: Plan | None = None) -> Iterator[Engine]:
    """The files that a `plan` names are sent to workers on other machines."""
    workers = options.processes or usable_cpus()
    backend: Backend = ProcessPool(workers, warm_up=native.llvm)
    memory = default_memory(workers)
    with ExitStack() as stack:
        if options.ray is not None:
            from dolmakit.engine.cargo import Cargo
            from dolmakit.engine.cluster import LOCAL, connected
            from dolmakit.recipe.cargo import cargo_of

            cargo, private = cargo_of(plan) if plan else Cargo(), options.ray == LOCAL
            stack.enter_context(connected(options.ray, workers))
            from dolmakit.engine.ray_pool import RayPool

            backend = pool = RayPool(cargo, lock_file(root, state), options.processes, private=private)
            stack.callback(pool.close)
            memory = memory if private else pool.memory
        memory = options.memory or memory
        yield stack.enter_context(open_engine(root, backend, memory, state=state, progress=options.progress))


@contextmanager
def engine_for(plan: Plan, options: RunOptions) -> Iterator[Engine]:
    if plan.owns_output:
        with start_engine(plan.settings.output, options, plan=plan) as engine:
            _take_over(engine, plan)
            yield engine
        return
    roots = {posixpath.dirname(str(view.shard.documents_folder)) for view in all_views(plan.sources)}
    with ExitStack() as stack:
        output, idle = plan.settings.output, replace(options, ray=None)  # the others only keep receipts
        engine, *others = (
            stack.enter_context(
                start_engine(root, options if root == output else idle, f"{root}/attributes/{HIDDEN}", plan)
            )
            for root in dict.fromkeys([output, *sorted(roots if plan.kind == "beside" else ())])
        )
        # Each data set's own receipts say which of its attributes are ours, whichever others it is run with.
        sets = [
            *{tagger.name for own in plan.taggers.values() for tagger in own},
            *(method.name for method in plan.methods),
        ]
        sets += [DECONTAMINATE] if plan.settings.decontaminate else []
        for other in others:
            views = [
                view for view in all_views(plan.sources) if view.shard.documents_folder == f"{other.root}/documents"
            ]
            other.receipts.claim(paths := [view.attribute_path(name) for view in views for name in sets])
            engine.receipts.claim(paths, vouched=True)
        yield engine


def _take_over(engine: Engine, plan: Plan) -> None:
    """A run clears away what earlier ones left, so that must be neither its input nor another command's work."""
    inputs = [shard.path for source in plan.sources for shard in source.shards]
    inputs += [path for method in plan.methods for path in method.index_files]
    for path in filter(engine.receipts.owns, inputs):
        raise RecipeError(
            f"{path} is both an input and an earlier run's output in {engine.root}; choose another output"
        )
    engine.dedicate(f"dolmakit {plan.kind}")
    engine.withdrawn.append(f"{engine.root}/{manifests.FILE}")
