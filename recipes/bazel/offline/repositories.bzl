"""Repository rules that download nothing: they arrange files that the driver has already unpacked."""

INPUTS = "/state/inputs/"
_PUBLIC = 'package(default_visibility = ["//visibility:public"])\n'

def _local_impl(ctx):
    if ctx.attr.input:
        for entry in ctx.path(INPUTS + ctx.attr.input).readdir():
            if not entry.basename.startswith("WORKSPACE"):
                ctx.symlink(entry, entry.basename)
    for name, source in ctx.attr.links.items():
        ctx.delete(name)
        ctx.symlink(Label(source) if source.startswith("//") else source, name)
    for name, text in ctx.attr.texts.items():
        ctx.file(name, text)

_local = repository_rule(
    _local_impl,
    attrs = {"input": attr.string(), "links": attr.string_dict(), "texts": attr.string_dict()},
    local = True,
)

def local(name, build = None, links = {}, **attributes):
    """A repository of an unpacked `input`, plus `links` to labels or paths, plus files with given `texts`."""
    _local(name = name, links = dict(links, **({"BUILD.bazel": build} if build else {})), **attributes)

def library(name, attributes):
    """The text of a public cc_library."""
    return 'cc_library(name = "%s", %s, visibility = ["//visibility:public"])\n' % (name, attributes)

def no_ops(macros):
    """The text of a .bzl file whose macros do nothing."""
    return "".join(["def %s(*_args, **_kwargs):\n    pass\n" % macro for macro in macros])

def inert(name, macros):
    """A rule set that BUILD files load but that no wheel needs. `macros` maps each .bzl file to its names."""
    texts = {}
    for path, names in macros.items():
        texts[path] = no_ops(names)
        texts[path.rpartition("/")[0] + "/BUILD"] = ""
    _local(name = name, texts = texts)

def _funnel_impl(ctx):
    pattern = '"@%s(//[a-z_0-9/]*(:[A-Za-z_0-9.-]+)?)?"' % ctx.name
    grep = ["grep", "-rhoE", "--include=BUILD", "--include=*.bzl", pattern, "tensorflow", "third_party"]
    packages = {"": {}}
    for label in ctx.execute(grep, working_directory = str(ctx.workspace_root)).stdout.replace('"', "").splitlines():
        package, _, target = label.partition("//")[2].partition(":")
        packages.setdefault(package, {})[target or package.rpartition("/")[2] or ctx.name] = True
    files = {package: _PUBLIC for package in packages}
    if ctx.attr.shared:
        names = [path.basename for path in ctx.path("/opt/libs/lib").readdir()]
        flags = ["-l" + name[3:-3] for name in sorted(names) if name.startswith(ctx.attr.shared) and name.endswith(".so")]
        files[""] += 'cc_library(name = "shared", linkopts = ["-Wl,--push-state,--as-needed,%s,--pop-state"])\n' % ",".join(flags)
    for package, targets in packages.items():
        rules = [
            'filegroup(name = "%s")\n' % target if target[0].isupper() else
            '%s(name = "%s", deps = ["%s"])\n' % (ctx.attr.kind, target, ctx.attr.to)
            for target in sorted(targets)
        ]
        ctx.file((package or ".") + "/BUILD", files[package] + "".join(rules))

funnel = repository_rule(
    _funnel_impl,
    doc = "A repository in which every label that TensorFlow names leads to one library. Licence files are empty.",
    attrs = {
        "kind": attr.string(),
        "to": attr.string(),
        "shared": attr.string(doc = "Makes //:shared, which links the libraries whose file names start with this."),
    },
    local = True,
)
