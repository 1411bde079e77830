"""Joins several processes into one run. Nothing here is used unless a coordinator is named."""

import ipaddress

import jax

from data_pipelines.errors import UserError
from ecx.runtime import configure_process


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def join(
    coordinator: str | None, processes: int | None, process_id: int | None, heartbeat_seconds: int = 60
) -> int:
    """Must come before any use of a device. Returns this process's number."""
    configure_process()
    if coordinator is None:
        if processes is not None or process_id is not None:
            raise UserError("--processes and --process_id need --coordinator")
        return 0
    # JAX's own handler would swallow SIGTERM; the trainer agrees on stopping within its step.
    jax.config.update("jax_enable_preemption_service", False)
    if coordinator == "auto":
        jax.distributed.initialize(heartbeat_timeout_seconds=heartbeat_seconds)
        return jax.process_index()
    host, _, port = coordinator.rpartition(":")
    if not host or not port.isdecimal() or processes is None or process_id is None or process_id >= processes:
        raise UserError("--coordinator=HOST:PORT needs --processes=N and a --process_id from 0 to N - 1")
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=heartbeat_seconds,
        # By default the coordinator listens on every interface.
        coordinator_bind_address=coordinator if _is_loopback(host) else None,
    )
    return process_id
