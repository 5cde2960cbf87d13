"""The tasks, for `invoke` in a checkout."""

from tfwheels.tasks import namespace
from tfwheels.tasks.checkout import test

namespace.add_task(test)
