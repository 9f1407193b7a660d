"""What a set of rows holds: its topics, its faults, its drift, and the rows that stand for it."""
