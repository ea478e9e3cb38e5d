"""Join a Ray cluster, or start a private one."""

import logging
import os
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

from dolmakit.errors import DolmakitError, RecipeError, first_line, require_extra

LOCAL = "local"
# Ray reports that its usage reports are off, and asks a public address for the way there to learn its own.
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:0/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",  # as the process pool's workers have; Ray's yield to all other work
}


@contextmanager
def connected(address: str, cpus: int) -> Iterator[None]:
    """`cpus` is for a private instance. A session that the caller has opened is used, and left open."""
    require_extra("--ray", "ray", "ray")
    with ExitStack() as stack:
        if address == LOCAL:
            stack.enter_context(_private_instance(cpus))
        elif "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
            stack.enter_context(_session(address))
        yield


@contextmanager
def _session(address: str) -> Iterator[None]:
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and "/" not in host and port.isdecimal() and int(port) < 1 << 16):
        raise RecipeError(f"--ray takes HOST:PORT of a cluster's head, `auto` or `local`, not {address!r}")
    import ray

    try:
        if host:  # Ray itself would go on trying for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=20).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise DolmakitError(f"cannot join the Ray cluster at {address}: {first_line(error)}") from None
    with redirect_stdout(sys.stderr):  # where Ray's news of lost nodes belongs
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def _private_instance(cpus: int) -> Iterator[None]:
    """It listens on loopback only, for holders of a token of its own, and contacts nobody."""
    if (ray := sys.modules.get("ray")) and (ray.is_initialized() or ray._private.ray_constants.ENABLE_RAY_CLUSTER):
        raise DolmakitError("Ray is in use in this process, so an instance would not be private; give an address")
    with ExitStack() as stack:
        # Not $TMPDIR, which may be too long for the paths of Ray's sockets.
        folder = stack.enter_context(tempfile.TemporaryDirectory(None, "ray", "/tmp", ignore_cleanup_errors=True))
        stack.enter_context(_variables(_PRIVATE | {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": os.urandom(32).hex()}))
        # Without this file in its home, Ray asks the metadata services of three clouds where it is.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        with _variables({"HOME": folder, "PYTHONUSERBASE": site.getuserbase()}):
            from ray.cluster_utils import Cluster

            logging.getLogger("ray").setLevel(logging.ERROR)
            cluster = Cluster()
            stack.callback(cluster.shutdown)
            cluster.add_node(num_cpus=cpus, include_dashboard=False, node_ip_address="127.0.0.1")
            stack.enter_context(_session(cluster.address))
        yield


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
