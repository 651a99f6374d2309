"""JSBSim's flight-control system: one update rule for each kind of component."""
