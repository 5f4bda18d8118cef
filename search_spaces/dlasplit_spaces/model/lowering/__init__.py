"""Lowering a model to the opset and the operators that one release of TensorRT parses correctly.

`parsers` lists what each release lacks, `decompose` and `convert` write a node in terms that it
has, `verify` compares each such change with the original, and `lower` runs these steps in order.
"""
