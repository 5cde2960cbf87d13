"""Empty repositories with every label that TensorFlow names in them: enough to analyse, though not to compile."""

_TBLGEN = """
def td_library(name, **_):
    native.filegroup(name = name, visibility = ["//visibility:public"])

def gentbl_filegroup(name, tbl_outs, **_):
    native.genrule(name = name, outs = [out for _, out in tbl_outs], cmd = "false", visibility = ["//visibility:public"])

def gentbl_cc_library(name, tbl_outs, **_):
    gentbl_filegroup(name + "_filegroup", tbl_outs)
    native.cc_library(name = name, textual_hdrs = [out for _, out in tbl_outs], visibility = ["//visibility:public"])
"""
_MACROS = {
    "llvm-project": {"mlir/tblgen.bzl": _TBLGEN},
    "tf_runtime": {"tools/mlir_to_bef.bzl": "glob_tfrt_lit_tests = dict\nmlir_to_bef = dict\n"},
}

def _rule(name):
    if name == "friends":
        return 'package_group(name = "friends", packages = ["public"])\n'
    if name.endswith("tblgen"):
        return 'genrule(name = "%s", outs = ["%s.bin"], cmd = "false", executable = True)\n' % (name, name)
    if name.endswith((".cpp", ".h")):
        return 'genrule(name = "%s_", outs = ["%s"], cmd = "false")\n' % (name, name)
    is_file = "." in name or "LICENSE" in name or "TdFiles" in name or "td_files" in name
    return '%s(name = "%s")\n' % ("filegroup" if is_file else "cc_library", name)

def _placeholder(ctx):
    pattern = '"@%s(//[A-Za-z_0-9/-]*(:[A-Za-z_0-9./+-]+)?)?"' % ctx.name
    grep = ["grep", "-rhoE", "--include=BUILD", "--include=*.bzl", pattern, "tensorflow", "third_party"]
    packages = {}
    for label in ctx.execute(grep, working_directory = str(ctx.workspace_root)).stdout.replace('"', "").splitlines():
        package, _, name = label.partition("//")[2].partition(":")
        name = name or package.rpartition("/")[2] or ctx.name
        names = packages.setdefault(package, {})
        if not name.endswith((".bzl", "BUILD", "__")):
            names[name] = _rule(name)
    for package, rules in packages.items():
        ctx.file((package or ".") + "/BUILD", 'package(default_visibility = ["//visibility:public"])\n' + "".join(rules.values()))
    for path, text in _MACROS.get(ctx.name, {}).items():
        ctx.file(path, text)

placeholder = repository_rule(_placeholder)
