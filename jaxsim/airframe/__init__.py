"""The air, mass and aerodynamics, in JSBSim's units: ft, slug, lbf, s, rad, °R and psf."""
