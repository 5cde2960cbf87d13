"""The final word on a file's instruction sets, once the files around it are known. The choice may be theirs."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tfwheels import cpu
from tfwheels.audit.binary import Binary
from tfwheels.audit.entries import MODULE
from tfwheels.audit.knowledge import label
from tfwheels.audit.result import Evidence, Finding
from tfwheels.audit.sources import python_files
from tfwheels.audit.usage import Use
from tfwheels.target import Target

_ALIKE = 0.8  # the share of their symbols that two builds of one source have in common
_ABOUT_CPUS = re.compile(rb"avx|sse|simd|cpu", re.IGNORECASE)


def evidence(binary: Binary, everything: Sequence[Binary]) -> list[Evidence]:
    if not binary.usage.uses:
        return []
    linking = [other for other in everything if not binary.names.isdisjoint(other.needed)]
    found = [_with_callers(binary, use, linking) for use in binary.usage.uses]
    return [item if linking or item.need == "dispatched" else _with_twins(binary, item, everything) for item in found]


def _modules(binary: Binary) -> list[str]:
    return [name.removeprefix(MODULE) for name in binary.exports if name.startswith(MODULE)]


def _with_callers(binary: Binary, use: Use, linking: list[Binary]) -> Evidence:
    callers = [other for other in linking if not other.imports.isdisjoint(use.exposed)]
    if use.negotiable and callers and all(caller.usage.asks for caller in callers):
        reason = f"{callers[0].source.name}, which calls it, asks what the CPU has"
        return replace(use.evidence, need="dispatched", reason=reason)
    if use.evidence.need != "dispatched":
        return use.evidence
    # A library that stands alone may be entered anywhere.
    trusting = [caller for caller in callers if not caller.usage.asks]
    alone = not linking and not _modules(binary)
    entered = (item for name, item in use.exposed.items() if alone or any(name in other.imports for other in trusting))
    return next(entered, use.evidence)


def _alike(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one & other) > _ALIKE * len(one | other)


def _with_twins(binary: Binary, item: Evidence, everything: Sequence[Binary]) -> Evidence:
    """A package can hold one library built several times, and load the build that suits the CPU."""
    plainer = [other for other in everything if other is not binary and _does_without(other, item.feature)]
    if modules := _modules(binary):
        twins = [name for other in plainer if _alike(binary.imports, other.imports) for name in _modules(other)]
        for file, text in python_files(binary.source) if twins else ():
            chosen = _names(text, modules[0]) and _ABOUT_CPUS.search(text)
            if chosen and (twin := next((name for name in twins if _names(text, name)), None)):
                return replace(item, need="dispatched", reason=f"{file} chooses between this module and {twin}")
    elif any(other.usage.asks and "dlopen" in other.imports for other in plainer):
        for other in plainer:
            if _alike(binary.exports, other.exports):
                return replace(item, need="unclear", reason=f"{other.source.name} may be loaded in its place")
    return item


def _does_without(binary: Binary, feature: str) -> bool:
    return all(use.evidence.need == "dispatched" for use in binary.usage.uses if use.evidence.feature == feature)


def _names(text: bytes, module: str) -> bool:
    return bool(re.search(rb"\b_?%s\b" % re.escape(module.lstrip("_").encode()), text))


def _quote(item: Evidence) -> str:
    return f"`{item.instruction}` in {item.function}"


def findings(binary: Binary, found: list[Evidence], target: Target) -> Iterator[Finding]:
    """A target lists the sets that we compile for. Of any other set that it does not list, it says nothing."""
    path, lacking = binary.source.path, [item for item in found if item.feature not in target.features]
    required = [item for item in lacking if item.need == "required"]
    if refused := [item for item in required if item.feature in cpu.features()]:
        sets = "; ".join(f"{label(item.feature)} ({_quote(item)}: {item.reason})" for item in refused)
        yield Finding(False, f"{path} needs what {target.name} lacks: {sets}.")
        return
    for item in required:
        yield Finding(None, f"{path} needs {label(item.feature)}, which {target.name} does not list: {_quote(item)}.")
    for item in lacking:
        if item.need == "unclear":
            yield Finding(None, f"{path} may need {label(item.feature)} ({_quote(item)}: {item.reason}).")
    for item in (use.evidence for use in binary.usage.uses if use.partly and use.evidence in lacking):
        yield Finding(
            True,
            f"Part of {path} was compiled for {label(item.feature)}, which {target.name} lacks ({_quote(item)}). "
            "We found none of it in the start-up code, but a call into that part can crash.",
        )
