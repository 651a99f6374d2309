"""The types that every part of a model shares: frames, states, status codes and the Earth."""
