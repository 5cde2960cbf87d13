"""The variables that each rank of an Ascend job takes from its rank table."""

import hashlib
from collections.abc import Sequence

from tfwheels.cluster.nodes import Node
from tfwheels.machine.rank_table import RankTable


def table_file(text: str) -> dict[str, str]:
    """The name under which each node keeps its copy, and its text."""
    return {f"rank_table-{hashlib.sha256(text.encode()).hexdigest()[:12]}.json": text}


def rank_variables(table: RankTable, nodes: Sequence[Node]) -> list[dict[str, str]]:
    """For the ranks in the launcher's order, which is that of the servers."""
    size = sum(node.slots for node in nodes)
    return [
        {
            "RANK_ID": str(device.rank_id),
            "RANK_SIZE": str(size),
            "RANK_TABLE_FILE": node.installed.files[0],
            "ASCEND_DEVICE_ID": str(_logical(device.device_id, node.installed.npus)),
            "JOB_ID": "tfwheels-check",
        }
        for server, node in zip(table.servers(), nodes, strict=True)
        for device in server.device
    ]


def absent_devices(table: RankTable, nodes: Sequence[Node]) -> list[str]:
    """Devices of the table that their server does not show, though it shows others."""
    return [
        f"device {device.device_id} on {node.name}"
        for server, node in zip(table.servers(), nodes, strict=True)
        for device in server.device
        if node.installed.npus and device.device_id not in node.installed.npus
    ]


def _logical(physical: int, visible: Sequence[int]) -> int:
    """A container numbers the devices that it was given from 0."""
    return visible.index(physical) if physical in visible else physical
