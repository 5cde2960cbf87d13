"""Reads the output of a run as it comes: progress for the user, and the cause if it fails."""

import json
import re
import time
from collections.abc import Callable

from tfwheels.report import Progress
from tfwheels.text import duration_text

_EVENT = re.compile(r'::(\["(?:phase|progress|refused|loaded)",.*\])$')
_OUT_OF_MEMORY = re.compile(
    r"Killed signal terminated program|unable to execute command: Killed|failed:? \((Killed|Exit 137)\)"
    r"|Server terminated abruptly|virtual memory exhausted|LLVM ERROR: out of memory|cc1plus: out of memory"
)
_DOWNLOAD = re.compile(r"Error downloading \[([^\s,\]]+)")
_SETTLED = 60  # seconds of compiling before a rate means anything


class Watch:
    def __init__(self, progress: Progress, clock: Callable[[], float] = time.monotonic) -> None:
        self.progress, self.clock = progress, clock
        self.phase = ""
        self.out_of_memory = False
        self.refused: dict[str, list[str]] = {}
        self.unreachable = ""
        self.first_error = ""
        self._start: tuple[float, int] | None = None

    def __call__(self, line: str) -> None:
        if event := _EVENT.match(line):
            name, *values = json.loads(event[1])
            if name == "phase":
                self.phase = values[0]
                self.progress.update(0, 0, self.phase)
            elif name == "progress":
                self._count(*values)
            elif name == "refused":
                self.refused = values[0]
            return
        self.out_of_memory |= bool(_OUT_OF_MEMORY.search(line))
        if not self.unreachable and (download := _DOWNLOAD.search(line)):
            self.unreachable = download[1]
        if not self.first_error and line.lower().startswith("error: "):
            self.first_error = line[len("error: ") :][:300]

    def _count(self, files: int, all_files: int, work: int, all_work: int) -> None:
        """The rate is this run's own, so files that an earlier run compiled do not flatter it."""
        self._start = self._start or (self.clock(), work)
        seconds, gained = self.clock() - self._start[0], work - self._start[1]
        detail = f"{self.phase}, {files} of {all_files} files"
        if seconds >= _SETTLED and gained > 0 and work < all_work:
            detail += f", about {duration_text((all_work - work) * seconds / gained)} left"
        self.progress.update(work, all_work, detail)
