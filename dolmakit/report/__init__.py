"""Reading results: the report, dataset cards, `explain` and `stat`."""
