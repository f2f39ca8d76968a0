"""The saved run: its format, its folder, prediction, maps and export."""
