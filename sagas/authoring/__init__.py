"""Turns the user's steps and saga functions into definitions and plans. It runs no step.

A step is declared in `catalogue` and `step`, and kept as a `definition`. A saga function is called
once with placeholders (`tracing`), and what it does to its `plan` is recorded as data. `checks`
finds mistakes in that function, `values` converts values to and from JSON, and `planner` checks the
plans that agents propose.
"""
