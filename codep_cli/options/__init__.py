"""Declares every option once. Its flag, its keyword, its help and its stored key follow from that.

`--help` reads this, so it imports no numerical library.
"""
