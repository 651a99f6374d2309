"""JSBSim's run scripts."""
