"""The exported graph as C99.

`unrolling` turns it into a `program` of scalar operations, `source` writes that as C, and `export`
wraps it in the public API.
"""
