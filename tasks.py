"""The tasks, for `invoke` in a checkout."""

from tfwheels.tasks import namespace  # noqa: F401
