# The files that WORKSPACE.bazel links into its repositories.
