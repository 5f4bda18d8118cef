"""Plans that users bring and take away: plan files, bundles, trtexec commands and nvinfer configs.

`reading.py` reads any of them as a `GivenPlan`, and `fitting.py` finds that plan in a search space.
`plan_file.py` defines dlasplit's own file, and `writing.py` writes one.
"""
