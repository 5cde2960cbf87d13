"""Installs a wheelhouse afresh and runs it on the target's CPU, real or emulated."""
