"""From a request to a plan: the target, the stack that fits it, and the steps."""
