"""Runs the one instruction given in hex."""

import ctypes
import mmap
import resource
import sys

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(bytes.fromhex(sys.argv[1] + "c3"))  # then return
ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
