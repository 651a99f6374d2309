"""Design goals on time responses and on stability margins."""
