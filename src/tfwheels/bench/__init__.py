"""Compares wheelhouses, the official wheel and environment variables on this machine."""
