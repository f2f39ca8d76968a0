"""What is particular to the 1-D transform: its filters, settings, paths, padding, plan and layer."""
