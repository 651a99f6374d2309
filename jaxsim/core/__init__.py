"""What every part of a model shares: frames, state, status codes and the Earth."""
