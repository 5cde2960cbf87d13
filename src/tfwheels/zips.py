"""All that reading a damaged zip file can raise, besides an OSError."""

import lzma
import zipfile
import zlib

DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, LookupError, RuntimeError, ValueError)
