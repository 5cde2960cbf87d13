package(default_visibility = ["//visibility:public"])

exports_files(["LICENSE"])

cc_library(
    name = "float8",
    hdrs = ["include/float8.h"],
    includes = ["."],
    deps = ["@org_tensorflow//third_party/eigen3"],
)

py_library(
    name = "ml_dtypes",
    deps = ["@pypi_numpy//:pkg"],
)
