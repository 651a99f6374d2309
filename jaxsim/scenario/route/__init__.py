"""Plans a route from a scenario's ``[plan]`` table."""
