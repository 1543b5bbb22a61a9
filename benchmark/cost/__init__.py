"""Cost profiles: operations, time and multitask gain against the number of targets."""
