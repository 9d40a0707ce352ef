"""The five numbered views of a dataset."""
