"""The back ends, which run a step over time. They know nothing about aircraft."""
