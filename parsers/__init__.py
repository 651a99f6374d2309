"""JSBSim XML to frozen descriptions that remember their file and line, and edits written back."""
