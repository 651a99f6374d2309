"""Tables and plots of flights and of tuning."""
