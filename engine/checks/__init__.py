"""What `imgtui doctor` checks without torch. `jobs/torch_checks.py` has the rest, and `api/doctor.py` runs them all.

The package is not called `doctor`, since importing it would then hide the function `imgtui.engine.doctor`.
"""
