package(default_visibility = ["//visibility:public"])

py_library(
    name = "pkg",
    data = glob(
        ["site-packages/**"],
        exclude = ["site-packages/%s/**" % name for name in ["**/__pycache__", "**/tests", "Cython", "pybind11", "setuptools"]],
    ),
    imports = ["site-packages"],
)

cc_library(
    name = "numpy_headers",
    hdrs = glob(["site-packages/numpy/core/include/**/*.h"]),
    strip_include_prefix = "site-packages/numpy/core/include",
)
