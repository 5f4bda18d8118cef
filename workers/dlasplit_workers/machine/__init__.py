"""What dlasplit does on the machine that has the GPU: its sensors, files, locks and processes.

`protocol.py` says what a machine offers, and `local.py` does it here. For a board behind ssh, this
folder is sent there and `agent.py` serves it. So it keeps to the standard library of Python 3.8.
"""
