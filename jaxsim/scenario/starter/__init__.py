"""Drafts a first scenario for an aircraft, from its envelope and its controls."""
