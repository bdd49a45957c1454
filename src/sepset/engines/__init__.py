"""Engines: packed arrays in, arrays out.

Each folder is a family of algorithms, except that `minimizing` and `estimating` choose among the
families and `fields` prepares pairwise fields for them. The loose modules hold what they are asked.
"""
