"""Events: conditions that set properties, record them and end flights."""
