"""Benchmarks of a model on this machine, alone or beside other runtimes: what `stapes bench` runs.

`setups` says what is to run, `engines` and `peers` run it, `comparison` gathers the measurements of `speed`, `startup`,
`scoring` and `agreement` into a `report`, and `display` and `plot` show that. This file stays empty of imports, because
they would count against every engine's load time.
"""
