"""Trains the demo model on the simulated tabletop and writes it in the layout of Emma-X."""
