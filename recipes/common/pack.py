"""Packs a folder as a wheel. The bytes depend on the files' names, contents and execute bits, and on nothing else."""

import base64
import csv
import ctypes
import hashlib
import io
import os
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

_LEVEL = 4

# libdeflate, from the lock: several times as fast as zlib, and it runs outside the interpreter's lock.
_deflate = ctypes.CDLL(os.path.join(sys.prefix, "lib", "libdeflate.so.0"))
_deflate.libdeflate_alloc_compressor.restype = ctypes.c_void_p
_deflate.libdeflate_deflate_compress.restype = ctypes.c_size_t
_deflate.libdeflate_crc32.restype = ctypes.c_uint32


def pack(folder, info, wheel):
    files = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    files.sort(key=lambda path: (info in path.parents, path.as_posix()))
    listing = io.StringIO()
    rows = csv.writer(listing, lineterminator="\n")

    def read(path):
        return _member(path.relative_to(folder).as_posix(), path.read_bytes(), path.stat().st_mode & 0o100)

    with zipfile.ZipFile(wheel, "w") as archive, ThreadPoolExecutor(int(os.environ["JOBS"])) as pool:
        for member, packed, digest in pool.map(read, files):
            _append(archive, member, packed)
            rows.writerow([member.filename, f"sha256={digest}", member.file_size])
        name = f"{info.name}/RECORD"
        rows.writerow([name, "", ""])
        _append(archive, *_member(name, listing.getvalue().encode(), False)[:2])


def _member(name, data, executable):
    packed = _compress(data)
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED
    member.external_attr = (0o100755 if executable else 0o100644) << 16
    member.file_size, member.compress_size = len(data), len(packed)
    member.CRC = _deflate.libdeflate_crc32(0, data, ctypes.c_size_t(len(data)))
    return member, packed, base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def _compress(data):
    compressor = ctypes.c_void_p(_deflate.libdeflate_alloc_compressor(_LEVEL))
    buffer = ctypes.create_string_buffer(len(data) + len(data) // 100 + 1024)
    size = _deflate.libdeflate_deflate_compress(
        compressor, data, ctypes.c_size_t(len(data)), buffer, ctypes.c_size_t(len(buffer))
    )
    _deflate.libdeflate_free_compressor(compressor)
    return ctypes.string_at(buffer, size)


def _append(archive, member, packed):
    """zipfile has no call for data that is compressed already. It still writes the directory at the end."""
    member.header_offset = archive.fp.tell()
    archive.fp.write(member.FileHeader())
    archive.fp.write(packed)
    archive.filelist.append(member)
    archive.start_dir = archive.fp.tell()
