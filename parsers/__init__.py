"""Parsers for JSBSim XML, and the code that saves edited values back to it.

The parsers return frozen descriptions that record the file and line that they came from.
"""
