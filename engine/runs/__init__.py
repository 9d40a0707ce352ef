"""Settings, stored runs, their event logs and their workers. No torch."""
