"""The five numbered screens: Data, Train, Validation, Report and Runs. Their keys and actions are here."""
