"""Run tasks, skip finished ones and collect their counts. Knows nothing of text."""
