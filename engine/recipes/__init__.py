"""Turns the user's settings into training choices. It needs no torch, so the dashboard's form can use it too."""
