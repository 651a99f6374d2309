"""Flies an aircraft in the ``jsbsim`` package, in a process of its own, from a state of jaxsim."""
