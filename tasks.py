"""Exposes the tasks to a plain `invoke` in this checkout."""

from tfwheels.tasks import namespace

__all__ = ["namespace"]
