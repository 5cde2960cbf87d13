"""What a wheel says about itself: its build record, its SBOM, and the licences of what it bundles.

Nothing here tells who built the wheel, where or when, so that a rebuild is identical.
"""

import hashlib
import json
import shutil
from pathlib import Path
from urllib.parse import quote

_PURL_TYPES = {"conda": "conda", "pypi": "pypi", "debian": "deb/debian", "url": "generic"}


def write(info, bundled):
    text = Path("/recipe/.step.json").read_bytes()
    step = json.loads(text)
    environments = [item for items in step.get("environments", {}).values() for item in items]
    inputs = {purl(item): item for item in (*step.get("image", ()), *environments, *step.get("inputs", ()))}
    owners = _owners(bundled)
    for meta, _ in owners.values():
        if meta.with_suffix(".licenses").is_dir():
            shutil.copytree(meta.with_suffix(".licenses"), info / "licenses" / meta.stem, dirs_exist_ok=True)
    build = {
        "format": 1,
        "key": hashlib.sha256(text).hexdigest(),
        **{field: step[field] for field in ("package", "version", "origin", "env") if field in step},
        "inputs": {name: item["sha256"] for name, item in inputs.items()},
        "recipe": {name: hashlib.sha256(body.encode()).hexdigest() for name, body in step["files"].items()},
        "linked": sorted(path.name for path in Path("/wheels").glob("*.whl")),
    }
    _dump(info / "tfwheels-build.json", build)
    _dump(info / "sboms" / "tfwheels.cdx.json", _sbom(info.name[: -len(".dist-info")], step, inputs, owners))


def purl(item):
    filename = item["path"].rpartition("/")[2]
    return f"pkg:{_PURL_TYPES[item['source']]}/{item['name']}@{quote(item['version'])}?file_name={quote(filename)}"


def _owners(bundled):
    """For each conda package that supplied a library, by file name: its entry in conda-meta, as a path and as data."""
    owners = {}
    for library in bundled:
        real = library.resolve()
        owners.setdefault(next(it for it in real.parents if (it / "conda-meta").is_dir()), set()).add(real)
    packages = (
        (prefix, meta, json.loads(meta.read_bytes()))
        for prefix in owners
        for meta in sorted(prefix.glob("conda-meta/*.json"))
    )
    return {
        entry["fn"]: (meta, entry)
        for prefix, meta, entry in packages
        if owners[prefix] & {prefix / file for file in entry["files"]}
    }


def _sbom(stem, step, inputs, owners):
    """Bundled packages and sources are `required`. What only took part in the build is `excluded`."""
    name, version = step["package"], stem.partition("-")[2]
    wheel = f"pkg:pypi/{name}@{quote(version)}"
    components = []
    for reference, item in inputs.items():
        filename = item["path"].rpartition("/")[2]
        is_source = item in step.get("inputs", ()) and not filename.endswith(".whl")
        inside = filename in owners or is_source or item["name"] == f"{name}-base"
        licence = owners[filename][1].get("license") if filename in owners else None
        components.append(
            {
                "type": "library",
                "bom-ref": reference,
                "purl": reference,
                "name": item["name"],
                "version": item["version"],
                "scope": "required" if inside else "excluded",
                "hashes": [{"alg": "SHA-256", "content": item["sha256"]}],
                **({"licenses": [{"license": {"name": licence}}]} if licence else {}),
            }
        )
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "component": {"type": "library", "bom-ref": wheel, "purl": wheel, "name": name, "version": version},
            "tools": {"components": [{"type": "application", "name": "tfwheels"}]},
        },
        "components": components,
        "dependencies": [{"ref": wheel, "dependsOn": [it["purl"] for it in components if it["scope"] == "required"]}],
    }


def _dump(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document, indent=1, sort_keys=True) + "\n")
