"""The probe: rerun tests in fresh processes on other dates and hash seeds, and compare their shared layers.

`parent` plans the experiments and reads their results. `launcher` starts each process, in which `child` runs.
"""
