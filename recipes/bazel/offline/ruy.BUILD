package(default_visibility = ["//visibility:public"])

exports_files(["LICENSE"])

# lld resolves the archives' references to each other in any order.
cc_library(
    name = "archives",
    srcs = ["isoc23.c"] + glob(["lib/libruy_*.a"]),
    hdrs = glob(["include/ruy/**/*.h"]),
    includes = ["include"],
    linkstatic = True,
    deps = ["@cpuinfo"],
)
